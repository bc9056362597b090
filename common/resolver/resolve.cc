#include "common/resolver/resolve.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/recipe/plan.h"
#include "common/request/request_flags.h"
#include "common/resolver/constraints.h"
#include "common/resolver/make_spec.h"
#include "common/resolver/nearest.h"
#include "common/resolver/official.h"
#include "common/resolver/search.h"
#include "common/resolver/supply.h"
#include "common/spec/cuda_runtime.h"
#include "common/spec/identity.h"
#include "common/spec/label.h"
#include "common/spec/toolchain_parts.h"

namespace wheelfarm {
namespace {

using Texts = std::vector<std::string>;

// gRPC carries an error in a header of at most 8 KiB.
constexpr std::size_t kMaxReasonBytes = 2400;

// Lists `some` of `all` with consecutive values shortened, as in "3.6 to 3.8 or 3.10".
std::string FormatRanges(const Texts& some, const Texts& all) {
  Texts runs;
  const auto is_in = [&](const std::string& value) { return absl::c_linear_search(some, value); };
  for (auto first = absl::c_find_if(all, is_in); first != all.end();) {
    const auto end = std::find_if_not(first, all.end(), is_in);
    runs.push_back(end - first == 1 ? *first : absl::StrCat(*first, " to ", *(end - 1)));
    first = std::find_if(end, all.end(), is_in);
  }
  return JoinWithAnd(runs, "or");
}

std::string ValidValues(const ReleaseRules& rules, const ParsedRequest& request, const Choices& choices,
                        const std::string& flag) {
  const Catalog& catalog = rules.catalog;
  const Release& release = rules.release;
  const auto working = [&](const Choices& rest, const Texts& all) {
    return FormatRanges(WorkingValues(rules, request, rest, flag, all), all);
  };
  if (flag == "cuda") return working(choices, catalog.versions.at(flag));
  if (flag == "cudnn") {
    Texts majors = WorkingValues(rules, request, choices, flag, catalog.versions.at(flag));
    for (std::string& version : majors) version = VersionPrefix(version, 1);
    SortVersions(majors);
    return JoinWithAnd(majors, "or");
  }
  if (flag == "python")
    return FormatRanges(WorkingValues(rules, request, choices, flag, release.pythons), catalog.versions.at(flag));
  if (flag == "bazel") {
    return release.oldest_bazel == release.newest_bazel
               ? release.bazel
               : absl::StrCat(release.oldest_bazel, " to ", release.newest_bazel);
  }
  Texts values;
  if (flag == "glibc") {
    ParsedRequest other = request;
    for (const std::string& glibc : DefaultGlibcs(rules)) {
      other.glibc = glibc;
      if (!HasRefusal(CheckConstraints(rules, other, choices), flag)) return glibc + " or later";
    }
  }
  if (flag == "caps") {
    for (const GpuKind& kind : catalog.gpus) values.push_back(Capability{kind.capability}.Dotted());
    SortVersions(values);
    return working(choices, values);
  }
  if (flag == "compiler") {
    const std::string versions = working(choices, catalog.versions.at(choices.compiler));
    return versions.empty() ? versions : absl::StrCat(choices.compiler, " ", versions);
  }
  for (const auto& [name, feature] : rules.features) {
    if (flag == "feature" && !feature->fixed) values.push_back(name);
  }
  return JoinWithAnd(values, "or");
}

void AddFindings(const ReleaseRules& rules, const ParsedRequest& request, const Choices& choices,
                 v1::PlanResponse& plan) {
  std::vector<Violation> violations = CheckConstraints(rules, request, choices, Messages::kFull);
  for (Violation& untested : UntestedWarnings(rules, request, choices)) {
    const auto says_more = [&](const Violation& other) {
      return other.flag == untested.flag && other.severity != Violation::kWarning;
    };
    if (absl::c_none_of(violations, says_more)) violations.push_back(std::move(untested));
  }
  for (const Violation& violation : violations) {
    const bool refusal = violation.severity == Violation::kRefusal;
    v1::Finding& finding = *(refusal ? plan.add_conflicts() : plan.add_warnings());
    finding.set_flag(std::string(violation.flag));
    finding.set_message(violation.message +
                        (violation.severity == Violation::kWaived ? "; your source or patches must mend that" : ""));
    finding.set_patchable(refusal && violation.patchable);
    if (refusal) finding.set_valid(ValidValues(rules, request, choices, finding.flag()));
  }
}

void AddUnknownRelease(const Project& project, const std::string& version, v1::PlanResponse& plan) {
  Texts series;
  for (const Release& release : project.releases) series.push_back(VersionPrefix(release.latest, 2));
  const Release* same_series = project.FindRelease(version);
  const bool older = !VersionAtLeast(version, series.front());
  v1::Finding& finding = *plan.add_conflicts();
  finding.set_flag("tf");
  finding.set_message(
      absl::StrCat(project.package, " ", version,
                   older ? " is older than any release that the catalog knows" : " is not in the catalog"));
  finding.set_valid(same_series != nullptr ? absl::StrCat(VersionPrefix(version, 2), ".0 to ", same_series->latest)
                    : series.size() <= 6   ? JoinWithAnd(series, "or")
                                           : FormatRanges(series, series));
}

void AddNotes(const ReleaseRules& rules, const ParsedRequest& request, const Choices& choices, v1::PlanResponse& plan) {
  const v1::Spec& spec = plan.spec();
  if (request.wants_gpu && request.caps.empty() && request.targets.caps.empty()) {
    plan.add_notes("no GPU was named, so every generation gets code; --caps makes the build much quicker");
  }
  if (spec.cuda().empty() && !request.cuda)
    plan.add_notes("no GPU was named, so this is a CPU build; --caps makes it a CUDA one");
  Texts left_out = request.isa ? request.optional_isa : request.targets.isa;
  std::erase_if(left_out, [&](const std::string& feature) { return absl::c_linear_search(choices.isa, feature); });
  if (!left_out.empty()) {
    plan.add_notes(absl::StrCat("left out, since ", choices.compiler, " ", choices.compiler_version,
                                request.targets.isa.empty() ? "" : " or a machine",
                                " lacks them: ", absl::StrJoin(left_out, " ")));
  }
  if (!spec.cuda().empty() && !rules.release.hermetic_cuda.empty() && spec.recipe().hermetic_cuda_version().empty()) {
    plan.add_notes(absl::StrCat(rules.Name(), " cannot download ",
                                request.toolchain_patches.empty() ? "" : "a patched ", "CUDA ", spec.cuda(),
                                ", so the toolchain must have it"));
  }
  if (!spec.cuda_runtime().libraries().empty()) plan.add_notes(FormatCudaRuntime(spec));
  if (!request.pip.empty() && spec.recipe().hermetic_python()) {
    plan.add_notes(rules.Name() +
                   " builds with the packages in its own lock file; --pip reaches configure and the wheel's checks");
  }
  for (const Conflict* note : rules.notes) {
    if (choices.Meets(note->condition)) plan.add_notes(rules.FormatConflict(*note, choices));
  }
  if (!IsPinned(spec)) plan.add_notes("each branch or tag is pinned to its commit when the request is submitted");
}

// Returns false, and adds a conflict, if the root that the request names cannot build the spec.
bool AddSupply(const ReleaseRules& rules, const Choices& choices, v1::PlanResponse& plan) {
  absl::StatusOr<v1::Supply> supply = MakeSupply(rules, choices, plan.spec(), plan.needs());
  if (!supply.ok()) {
    v1::Finding& finding = *plan.add_conflicts();
    finding.set_flag("toolchain");
    finding.set_message(std::string(supply.status().message()));
    return false;
  }
  *plan.mutable_needs()->mutable_supply() = *std::move(supply);
  if (!rules.inventory->has_micromamba) {
    const ReleaseRules unknown(rules.catalog, rules.project, rules.release, rules.version);
    const std::string usual =
        MakeSupply(unknown, choices, plan.spec(), plan.needs()).value_or(v1::Supply()).root().name();
    if (!usual.empty() && usual != plan.needs().supply().root().name())
      plan.add_notes(absl::StrCat("with micromamba on a worker's PATH the root would be ", usual,
                                  ", and the wheel would run on older systems"));
  }
  for (v1::PlannedPart& part : PlannedParts(plan.spec(), plan.needs())) *plan.add_parts() = std::move(part);
  return true;
}

void AddCommands(v1::PlanResponse& plan) {
  const BuildPlan commands = MakeBuildPlan(plan.spec(), ResolvedToolchain::Unknown(plan.spec()));
  plan.mutable_environment()->insert(commands.environment.begin(), commands.environment.end());
  for (const auto* steps : {&commands.toolchain_steps, &commands.steps}) {
    for (const BuildStep& step : *steps) {
      v1::PlannedStep& planned = *plan.add_steps();
      planned.set_name(step.name);
      planned.mutable_argv()->Assign(step.argv.begin(), step.argv.end());
    }
  }
}

absl::StatusOr<std::string> RequestedVersion(const ParsedRequest& request, const Project& project) {
  const std::string requested = request.tf.empty() ? project.default_release : request.tf;
  if (requested.empty()) {
    return absl::InvalidArgumentError(request.source.IsCustom()
                                          ? "give --tf the release that this source is nearest to, such as --tf 2.15"
                                          : "nothing to build; give --tf VERSION, --for MACHINE, or --sample");
  }
  if (!request.source.ref.empty() && request.source.url.empty() && project.git.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the project ", project.name, " has no git repository for --ref; give one with --source"));
  }
  const Release* release = project.FindRelease(requested);
  return release != nullptr && VersionMatches(release->latest, requested) ? release->latest
                                                                          : VersionPrefix(requested + ".0", 3);
}

// Fills in everything but the verdict, the nearest request and what depends on the source's digest.
v1::PlanResponse DraftPlan(const ReleaseRules& rules, const v1::Request& request, const ParsedRequest& parsed) {
  v1::PlanResponse plan;
  const Choices choices = WithOldestCudnn(rules, parsed, FindBestChoices(rules, parsed));
  AddFindings(rules, parsed, choices, plan);
  if (!plan.conflicts().empty()) return plan;
  *plan.mutable_spec() = MakeSpec(rules, parsed, choices);
  *plan.mutable_needs() = MakeNeeds(rules, parsed, choices);
  plan.set_flags(RequestFlags(RequestFor(plan.spec(), rules, request)));
  AddNotes(rules, parsed, choices, plan);
  for (v1::PlannedFix& fix : PlannedFixes(rules, parsed, choices)) *plan.add_fixes() = std::move(fix);
  if (AddSupply(rules, choices, plan)) return plan;
  v1::PlanResponse refusal;
  *refusal.mutable_conflicts() = plan.conflicts();
  return refusal;
}

bool Works(const v1::Request& request, const Catalog& catalog, const Project& project, const FarmInventory& inventory) {
  const ParsedRequest parsed = ParseRequest(request, catalog).value_or(ParsedRequest());
  const std::string version = RequestedVersion(parsed, project).value_or("");
  const Release* release = ReleaseFor(project, parsed, version);
  return release != nullptr &&
         DraftPlan(ReleaseRules(catalog, project, *release, version, &inventory), request, parsed).conflicts().empty();
}

// The search assumes that a named toolchain has everything. If a root of the catalog does not, it is dropped.
void AddNearest(v1::Request request, const Catalog& catalog, const Project& project, const std::string& version,
                const FarmInventory& inventory, v1::PlanResponse& plan) {
  std::optional<v1::Request> nearest = NearestRequest(request, catalog, project, version, inventory);
  if (nearest && !request.toolchain().empty() && !Works(*nearest, catalog, project, inventory)) {
    request.clear_toolchain();
    nearest = NearestRequest(request, catalog, project, version, inventory);
  }
  if (!nearest) return;
  plan.set_nearest_flags(RequestFlags(*nearest));
  *plan.mutable_nearest() = *std::move(nearest);
}

std::string FormatFindings(const google::protobuf::RepeatedPtrField<v1::Finding>& findings) {
  const auto sentence = [](std::string* out, const v1::Finding& finding) {
    absl::StrAppend(
        out, finding.message(),
        finding.valid().empty() ? "" : absl::StrCat(" (--", finding.flag(), " can be ", finding.valid(), ")"));
  };
  return PrintableLine(absl::StrJoin(findings, ". Also, ", sentence), kMaxReasonBytes);
}

}  // namespace

absl::StatusOr<v1::PlanResponse> ResolveRequest(const v1::Request& request, const Catalog& catalog,
                                                TreeDigester digest_tree, PlanDetail detail) {
  return ResolveWithInventory(FarmInventory(), request, catalog, digest_tree, detail);
}

absl::StatusOr<v1::PlanResponse> ResolveWithInventory(const FarmInventory& inventory, const v1::Request& request,
                                                      const Catalog& catalog, TreeDigester digest_tree,
                                                      PlanDetail detail) {
  ASSIGN_OR_RETURN(const ParsedRequest parsed, ParseRequest(request, catalog));
  const Project* project = catalog.FindProject(parsed.project);
  if (project == nullptr)
    return absl::InternalError("the catalog has no project " + parsed.project + "; restore its files");
  ASSIGN_OR_RETURN(const std::string version, RequestedVersion(parsed, *project));
  v1::PlanResponse plan;
  for (const v1::Machine& machine : request.machines()) {
    for (const std::string& note : machine.notes())
      plan.add_notes(PrintableLine(machine.name().empty() ? note : absl::StrCat(machine.name(), ": ", note)));
  }
  if (const Release* release = ReleaseFor(*project, parsed, version); release == nullptr) {
    AddUnknownRelease(*project, VersionMatches(version, parsed.tf) ? parsed.tf : version, plan);
    // The user should also hear of the conflicts that hold for every release.
    const Release& nearest = VersionAtLeast(version, project->releases.front().latest) ? project->releases.back()
                                                                                       : project->releases.front();
    const ReleaseRules rules(catalog, *project, nearest, nearest.latest, &inventory);
    v1::PlanResponse other;
    AddFindings(rules, parsed, FindBestChoices(rules, parsed), other);
    for (const v1::Finding& finding : other.conflicts()) {
      if (!finding.patchable() && finding.flag() != "glibc") *plan.add_conflicts() = finding;
    }
  } else {
    const ReleaseRules rules(catalog, *project, *release, version, &inventory);
    plan.MergeFrom(DraftPlan(rules, request, parsed));
    if (auto official = JudgeOfficialWheel(rules, request, parsed, plan.has_spec() ? &plan.spec() : nullptr))
      *plan.mutable_official() = *std::move(official);
  }
  if (!plan.conflicts().empty()) {
    plan.set_verdict(kRefuse);
    if (detail != PlanDetail::kVerdict) AddNearest(request, catalog, *project, version, inventory, plan);
    return plan;
  }
  plan.set_verdict(plan.warnings().empty() ? kAccept : kWarn);
  if (v1::Source& source = *plan.mutable_spec()->mutable_source(); source.kind_case() == v1::Source::KIND_NOT_SET) {
    ASSIGN_OR_RETURN(*source.mutable_tree_sha256(), digest_tree(project->tree));
  }
  if (detail != PlanDetail::kFull) return plan;
  if (IsPinned(plan.spec())) {
    plan.set_spec_id(SpecId(plan.spec()));
    plan.set_variant(VariantLabel(plan.spec(), catalog));
  }
  AddCommands(plan);
  return plan;
}

void AddSupplyWarnings(const Catalog& catalog, v1::PlanResponse& plan) {
  const auto warn = [&](const std::string& message) {
    v1::Finding& warning = *plan.add_warnings();
    warning.set_flag("toolchain");
    warning.set_message(message);
    plan.set_verdict(kWarn);
  };
  const std::string& named = plan.spec().toolchain();
  if (!named.empty() && named != kHostToolchain && catalog.FindRoot(named) == nullptr)
    warn(absl::StrCat("the catalog has no toolchain '", named, "', so a worker's config must define it"));
  for (const v1::PlannedPart& part : plan.parts()) {
    if (!part.must_be_supplied() || FindLayer(plan.needs().supply(), part.part()) == nullptr) continue;
    warn(absl::StrCat("unless a worker has ", PartTitle(part.part(), part.version()),
                      ", an administrator must supply it: ", part.origin()));
  }
}

absl::Status CheckNotRefused(const v1::PlanResponse& plan) {
  if (plan.verdict() != kRefuse) return absl::OkStatus();
  const bool patchable =
      absl::c_all_of(plan.conflicts(), [](const v1::Finding& finding) { return finding.patchable(); });
  std::string message = FormatFindings(plan.conflicts()) + (patchable ? ". A --patch to the source can lift this" : "");
  if (plan.official().fitness().runs())
    absl::StrAppend(&message, ". The official wheel runs there: ", PrintableLine(plan.official().pip_command(), 500));
  if (plan.has_nearest() && plan.nearest_flags().size() < kMaxReasonBytes) {
    absl::StrAppend(&message, ". The nearest request that works: ", plan.nearest_flags());
  }
  return absl::FailedPreconditionError(message);
}

v1::Batch::Cell MakeBatchCell(const std::string& title, const v1::PlanResponse& plan) {
  v1::Batch::Cell cell;
  cell.set_title(PrintableLine(title, 300));
  cell.set_verdict(plan.verdict());
  cell.set_reasons(FormatFindings(plan.verdict() == kRefuse ? plan.conflicts() : plan.warnings()));
  return cell;
}

}  // namespace wheelfarm

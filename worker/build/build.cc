#include "worker/build/build.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/catalog/version.h"
#include "common/recipe/configure.h"
#include "common/spec/share.h"
#include "worker/build/drifted_archives.h"
#include "worker/build/kept_downloads.h"
#include "worker/sandbox/runner_protocol.h"
#include "worker/verify/dependencies.h"

namespace wheelfarm {
namespace {

constexpr const char* kScratchName = "build";
constexpr std::size_t kMaxRemadeArchives = 20;
constexpr const char* kFirstBazelWithDistdir = "0.12";

void Record(const Step& step, const Environment& environment, v1::BuildRecord& record) {
  v1::PlannedStep& command = *record.add_commands();
  command.set_name(step.name);
  command.mutable_argv()->Assign(step.argv.begin(), step.argv.end());
  record.clear_environment();
  for (const auto& [name, value] : environment) record.add_environment(absl::StrCat(name, "=", value));
}

// Returns the toolchain's layout with the patched copies over their originals.
absl::StatusOr<SandboxLayout> PatchToolchain(const AttemptContext& context, SandboxLayout layout,
                                             const std::vector<Step>& steps) {
  if (steps.empty()) return layout;
  ASSIGN_OR_RETURN(std::unique_ptr<LoggedSandbox> sandbox, LoggedSandbox::ForJob(context, layout, "toolchain"));
  for (const Step& step : steps) {
    Record(step, {}, context.record);
    RETURN_IF_ERROR(sandbox->Run(step));
  }
  const fs::path output = sandbox->layout().output();
  sandbox.reset();
  ASSIGN_OR_RETURN(const std::vector<fs::path> copies, ListTree(output));
  for (const fs::path& copy : copies) {
    if (std::error_code error; !fs::is_regular_file(fs::symlink_status(copy, error))) continue;
    const fs::path original = "/" / copy.lexically_relative(output);
    if (IsWithin(original, fs::path(kPartDirectory).parent_path()) && !IsWithin(original, kPartDirectory)) {
      return BuildFailure(
          absl::StrCat("a toolchain patch changes ", PrintableLine(original.string()), ", which is the farm's own"));
    }
    layout.read_only[original] = copy;
  }
  return layout;
}

// It asks the toolchain as it is without the job's patches.
absl::Status AllowPipsIndex(const AttemptContext& context, const ProbedToolchain& toolchain, LoggedSandbox& sandbox) {
  ASSIGN_OR_RETURN(const std::unique_ptr<LoggedSandbox> unpatched,
                   LoggedSandbox::ForJob(context, toolchain.layout, "index"));
  std::string answer;
  const absl::Status asked = unpatched->Ask({toolchain.site.python, absl::StrCat(kScriptDirectory, "/pip_hosts.py")},
                                            {}, [&](absl::string_view piece) {
                                              absl::StrAppend(&answer, piece);
                                              return absl::OkStatus();
                                            });
  if (!absl::IsInternal(asked)) RETURN_IF_ERROR(asked);
  if (!asked.ok())
    context.log.Note("the toolchain's pip did not name its index, so that may have to be added to allowed_hosts");
  const std::vector<std::string> lines = absl::StrSplit(asked.ok() ? answer : "", '\n');
  for (const std::string& host : lines) {
    if (IsHostPattern(host)) sandbox.Allow(host);
  }
  return absl::OkStatus();
}

void NoteEnvironment(const Plan& plan, AttemptLog& log) {
  std::vector<std::string> variables;
  for (const auto& [name, value] : plan.environment) variables.push_back(absl::StrCat(name, "=", value));
  log.Note("environment: " + ShellCommand(variables));
}

class StepRunner {
 public:
  StepRunner(const AttemptContext& context, const ProbedToolchain& toolchain, ResolvedToolchain site,
             LoggedSandbox& sandbox)
      : context_(context),
        spec_(context.assignment.spec()),
        toolchain_(toolchain),
        site_(std::move(site)),
        sandbox_(sandbox),
        downloads_(context, sandbox, site_),
        plan_(MakePlan(spec_, site_)) {}

  absl::Status RunAll(CacheAccess& cache) {
    RETURN_IF_ERROR(downloads_.Restore());
    if (!plan_.cached)
      context_.log.Note("Bazel " + site_.bazel_version + " is too old for the shared cache, so nothing is cached");
    for (std::size_t next = 0; next < plan_.steps.size(); ++next) {
      const Step::Output kind = plan_.steps[next].output;
      std::string output;
      RETURN_IF_ERROR(kind == Step::Output::kFetched ? Fetch(next) : Run(plan_.steps[next], output));
      if (kind == Step::Output::kCheckout) RETURN_IF_ERROR(FitToCheckout(Checkout::Parse(output)));
      if (kind == Step::Output::kConfiguration) RETURN_IF_ERROR(CompareConfiguration(output, spec_, site_));
      if (kind == Step::Output::kFetched) RETURN_IF_ERROR(cache.AwaitOpen());
      if (kind == Step::Output::kFetched && context_.assignment.preflight()) break;
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Run(const Step& step, std::string& output) {
    Record(step, plan_.environment, context_.record);
    return sandbox_.Run(step, plan_.environment, step.output == Step::Output::kOnlyLogged ? nullptr : &output);
  }

  absl::Status FitToCheckout(Checkout checkout) {
    site_.checkout = std::move(checkout);
    plan_ = MakePlan(spec_, site_);
    NoteEnvironment(plan_, context_.log);
    const std::vector<std::string>& requirements = site_.checkout->requirements;
    return requirements.empty() ? absl::OkStatus() : ResolveDependencies(context_, toolchain_, requirements);
  }

  absl::Status UseRemadeArchives() {
    site_.has_remade_archives = true;
    plan_ = MakePlan(spec_, site_);
    std::string output;
    return Run(RepinStep(), output);
  }

  // The fetch step is run again after each archive that has to be made from its commit.
  absl::Status Fetch(std::size_t index) {
    if (PathExists(sandbox_.layout().OnHost(kArchiveDirectory) / "pins")) RETURN_IF_ERROR(UseRemadeArchives());
    for (std::set<std::string> remade;;) {
      std::string output;
      absl::Status status = Run(plan_.steps[index], output);
      if (!status.ok() && !IsBuildFailure(status)) return status;
      const bool may_remake = !status.ok() && VersionAtLeast(site_.bazel_version, kFirstBazelWithDistdir);
      const std::optional<DriftedArchive> drifted = may_remake ? DriftedArchive::Find(output) : std::nullopt;
      if (!drifted || !remade.insert(drifted->commit).second || remade.size() > kMaxRemadeArchives) {
        status.Update(downloads_.Keep(status.ok()));
        return status;
      }
      RETURN_IF_ERROR(Run(drifted->RemakeStep(), output));
      RETURN_IF_ERROR(UseRemadeArchives());
    }
  }

  const AttemptContext& context_;
  const v1::Spec& spec_;
  const ProbedToolchain& toolchain_;
  ResolvedToolchain site_;
  LoggedSandbox& sandbox_;
  KeptDownloads downloads_;
  Plan plan_;
};

// The build chose what is in the directory, so a link there could point at the worker's own files.
absl::Status TakeOnlyWheel(const fs::path& directory, const fs::path& destination) {
  std::vector<fs::path> wheels;
  std::error_code error;
  ASSIGN_OR_RETURN(const std::vector<fs::path> paths, ListDirectory(directory));
  for (const fs::path& path : paths) {
    if (path.extension() == ".whl" && fs::is_regular_file(fs::symlink_status(path, error))) wheels.push_back(path);
  }
  if (wheels.size() != 1)
    return BuildFailure(absl::StrCat("the package step left ", wheels.size(), " wheels instead of one"));
  fs::rename(wheels.front(), destination, error);
  if (!error) fs::permissions(destination, fs::perms::owner_read | fs::perms::owner_write, error);
  return error ? SystemError(error.value(), "cannot take the wheel from the sandbox") : absl::OkStatus();
}

}  // namespace

absl::Status BuildWheel(const AttemptContext& context, const ProbedToolchain& toolchain, CacheAccess& cache,
                        const fs::path& destination) {
  const v1::Assignment& assignment = context.assignment;
  v1::Progress progress = context.log.progress();
  progress.set_parallel_jobs(CompilesWithin(assignment.share(), assignment.needs()));
  if (assignment.most_parallel_jobs() > 0)
    progress.set_parallel_jobs(std::min(progress.parallel_jobs(), assignment.most_parallel_jobs()));
  context.log.SetProgress(progress);
  ResolvedToolchain site = toolchain.site;
  site.cache_url = absl::StrCat("http://127.0.0.1:", kCachePort);
  site.jobs = std::to_string(progress.parallel_jobs());

  ASSIGN_OR_RETURN(const SandboxLayout layout,
                   PatchToolchain(context, toolchain.layout, MakePlan(assignment.spec(), site).toolchain_steps));
  ASSIGN_OR_RETURN(std::unique_ptr<LoggedSandbox> sandbox, LoggedSandbox::ForJob(context, layout, kScratchName));
  if (!assignment.needs().hosts().empty()) RETURN_IF_ERROR(AllowPipsIndex(context, toolchain, *sandbox));
  const fs::path output = sandbox->layout().output();
  cache.StartRelay(toolchain, sandbox->TakeCacheListener());
  const absl::Status status = StepRunner(context, toolchain, site, *sandbox).RunAll(cache);
  sandbox.reset();
  cache.CloseRelay();
  return status.ok() && !assignment.preflight() ? TakeOnlyWheel(output, destination) : status;
}

}  // namespace wheelfarm

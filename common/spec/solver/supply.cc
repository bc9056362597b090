#include "common/spec/solver/supply.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "common/base/digest.h"
#include "common/base/text.h"
#include "common/spec/identity.h"
#include "common/spec/toolchain_parts.h"

namespace wheelfarm {
namespace {

using Texts = std::vector<std::string>;
using Replacements = std::map<std::string, std::string>;

class Supplier {
 public:
  // `preferred` has versions by part.
  Supplier(const Catalog& catalog, const v1::Spec& spec, const v1::Needs& needs,
           std::map<std::string, std::string> preferred)
      : catalog_(catalog), spec_(spec), wanted_(WantedParts(spec, needs)), preferred_(std::move(preferred)) {}

  absl::StatusOr<v1::Supply> OverNamedRoot() const {
    const RootDefinition* root = catalog_.FindRoot(spec_.toolchain());
    if (root == nullptr) return Over(nullptr);
    if (const WantedPart* unmet = Unmet(*root)) {
      const Texts& has = root->offers.at(unmet->part);
      return absl::FailedPreconditionError(absl::StrCat(
          "toolchain '", root->name, "' has ", has.empty() ? "no " : "", PartTitle(unmet->part, Listed(has)),
          ", and this build needs ", PartTitle(unmet->part, unmet->version + unmet->limits),
          "; choose another toolchain", unmet->part == "glibc" ? "" : " or --compiler"));
    }
    return Over(root);
  }

  v1::Supply OverDefaultRoot(const Project& project) const {
    const RootDefinition* best = nullptr;
    for (const RootDefinition& root : catalog_.roots) {
      if (!root.is_default || !root.scope.Holds(project, spec_.version()) || Unmet(root) != nullptr) continue;
      if (best == nullptr || Merit(root) > Merit(*best)) best = &root;
    }
    return Over(best);
  }

 private:
  std::string Preferred(const std::string& part) const { return preferred_.contains(part) ? preferred_.at(part) : ""; }

  // The preferred version if the root has it, else the nearest that will do; empty if none does.
  std::string Offer(const RootDefinition& root, const WantedPart& wanted) const {
    for (const std::string& version : NearestFirst(root.offers.at(wanted.part), Preferred(wanted.part))) {
      // A root that is asked for by name may be wanted for a source that compiles its CUDA code with nvcc.
      const bool for_cuda = wanted.part == "clang" && !spec_.cuda().empty() && spec_.toolchain().empty();
      if (for_cuda && root.cuda_clang.limits() && !root.cuda_clang.Contains(version)) continue;
      // The catalog knows a distribution's compiler by its major version only. The worker checks the rest.
      const bool may_be = !FindPart(wanted.part)->is_layer && VersionMatches(wanted.version, version);
      if (wanted.IsMetBy(version) || may_be) return version;
    }
    return "";
  }

  const WantedPart* Unmet(const RootDefinition& root) const {
    for (const WantedPart& wanted : wanted_) {
      const bool unknown_glibc = wanted.part == "glibc" && root.offers.at("glibc").empty();
      if (!FindPart(wanted.part)->is_layer && !unknown_glibc && Offer(root, wanted).empty()) return &wanted;
    }
    return nullptr;
  }

  // Greater is better: the tested compiler, and then a Python that any worker can get.
  std::pair<bool, bool> Merit(const RootDefinition& root) const {
    const v1::Layer python = LayerFor(wanted_.front());
    const auto is_compiler = [&](const WantedPart& wanted) { return wanted.part == spec_.compiler(); };
    return {CompareVersions(Offer(root, *absl::c_find_if(wanted_, is_compiler)), Preferred(spec_.compiler())) == 0,
            !Offer(root, wanted_.front()).empty() ||
                absl::c_any_of(python.origins(), std::mem_fn(&v1::Origin::has_download))};
  }

  // Bazel's releases have three parts.
  std::string ExactVersion(const WantedPart& wanted) const {
    if (wanted.part != "bazel") return wanted.version;
    const Texts& known = catalog_.versions.at("bazel");
    const auto newest =
        std::find_if(known.rbegin(), known.rend(), [&](const std::string& version) { return wanted.IsMetBy(version); });
    return newest != known.rend() ? *newest : VersionPrefix(wanted.version + ".0.0", 3);
  }

  std::optional<v1::Origin> FindOrigin(const WantedPart& wanted, v1::Origin::KindCase kind) const {
    const std::string version = kind == v1::Origin::kConda ? wanted.version : ExactVersion(wanted);
    const std::string preferred = Preferred(wanted.part);
    for (const std::string& prefix : {VersionMatches(preferred, version) ? preferred : version, version}) {
      for (const LayerSource& source : catalog_.layer_sources) {
        if (source.part != wanted.part || source.origin.kind_case() != kind) continue;
        if (source.cuda.limits() && !source.cuda.Contains(spec_.cuda())) continue;
        if (source.version.empty() ? !version.empty() && source.versions.Contains(version)
                                   : VersionMatches(source.version, prefix)) {
          return Filled(source.origin, {{"{version}", version}, {"{cuda}", spec_.cuda()}});
        }
      }
    }
    return std::nullopt;
  }

  static v1::Origin Filled(v1::Origin origin, const Replacements& words) {
    for (std::string& text : origin.has_conda() ? *origin.mutable_conda()->mutable_packages()
                                                : *origin.mutable_download()->mutable_urls()) {
      text = absl::StrReplaceAll(text, words);
    }
    return origin;
  }

  v1::Layer LayerFor(const WantedPart& wanted) const {
    v1::Layer layer;
    layer.set_part(wanted.part);
    layer.set_version(wanted.version);
    for (const v1::Origin::KindCase kind : {v1::Origin::kDownload, v1::Origin::kConda}) {
      if (std::optional<v1::Origin> origin = FindOrigin(wanted, kind)) *layer.add_origins() = *std::move(origin);
    }
    return Keyed(std::move(layer));
  }

  v1::Layer RootLayer(const RootDefinition& root, const v1::Toolchain& taken) const {
    Replacements words;
    Texts commands = root.setup;
    for (const auto& [part, offers] : root.offers) {
      const std::string& version = VersionOf(taken, part);
      words["{" + part + "}"] = version.empty() && !offers.empty() ? offers.back() : version;
      if (!version.empty() && root.setup_by_part.contains(part))
        absl::c_copy(root.setup_by_part.at(part), std::back_inserter(commands));
    }
    v1::Layer layer;
    layer.set_part("root");
    v1::Origin& origin = *layer.add_origins();
    root.image.empty() ? origin.set_folder(root.folder) : origin.set_image(absl::StrReplaceAll(root.image, words));
    for (const std::string& command : commands) layer.add_setup(absl::StrReplaceAll(command, words));
    layer.set_version(Keyed(layer).key().substr(0, 12));
    return Keyed(std::move(layer));
  }

  // Null stands for a toolchain that is installed on the worker.
  v1::Supply Over(const RootDefinition* root) const {
    v1::Supply supply;
    supply.mutable_root()->set_name(root != nullptr             ? root->name
                                    : spec_.toolchain().empty() ? kHostToolchain
                                                                : spec_.toolchain());
    if (root != nullptr) supply.add_layers();
    for (const WantedPart& wanted : wanted_) {
      const bool replaced = GoesWithCuda(wanted.part) && FindLayer(supply, "cuda") != nullptr;
      const std::string offer = root == nullptr || replaced ? "" : Offer(*root, wanted);
      SetVersion(*supply.mutable_root(), wanted.part, offer);
      if (offer.empty() && FindPart(wanted.part)->is_layer) *supply.add_layers() = LayerFor(wanted);
    }
    if (root != nullptr) *supply.mutable_layers(0) = RootLayer(*root, supply.root());
    return supply;
  }

  const Catalog& catalog_;
  const v1::Spec& spec_;
  // Python is the first.
  const std::vector<WantedPart> wanted_;
  const std::map<std::string, std::string> preferred_;
};

}  // namespace

absl::StatusOr<v1::Supply> MakeSupply(const Basis& basis, const Choices& choices, const v1::Spec& spec,
                                      const v1::Needs& needs) {
  const bool tested_cudnn = VersionMatches(basis.release.cudnn, spec.cudnn()) && spec.cuda() == basis.release.cuda;
  const Supplier supplier(
      basis.catalog, spec, needs,
      {{choices.compiler, choices.compiler_version}, {"cudnn", tested_cudnn ? basis.release.cudnn : choices.cudnn}});
  return spec.toolchain().empty() ? supplier.OverDefaultRoot(basis.project) : supplier.OverNamedRoot();
}

absl::StatusOr<v1::Supply> MakeImportSupply(const Catalog& catalog, const v1::Spec& spec) {
  return Supplier(catalog, spec, v1::Needs(), {}).OverNamedRoot();
}

std::string DefinitionDigest(const RootDefinition& root) {
  std::string text = absl::StrCat(root.image, "\n", root.folder, "\n", ShellCommand(root.setup));
  for (const auto& [part, commands] : root.setup_by_part)
    absl::StrAppend(&text, "\n", part, " ", ShellCommand(commands));
  return Sha256Hex(text).substr(0, 32);
}

}  // namespace wheelfarm

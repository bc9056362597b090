#include "common/resolver/supply.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "common/base/digest.h"
#include "common/base/text.h"
#include "common/catalog/parts.h"
#include "common/resolver/resolve.h"
#include "common/spec/cache_keys.h"
#include "common/spec/identity.h"
#include "common/spec/toolchain_parts.h"

namespace wheelfarm {
namespace {

using Texts = std::vector<std::string>;
using Replacements = std::map<std::string, std::string>;
using Roots = std::vector<const RootDefinition*>;

// What a build requires of its toolchain.
struct ToolchainQuery {
  std::vector<RequiredPart> parts;
  std::string release;
  std::string cuda;
  // This is empty unless the request names a toolchain.
  std::string toolchain;
  // The preferred version of each part.
  std::map<std::string, std::string> preferred;
};

// A build is refused if it lacks one of these parts, and a higher bit is a more serious lack. Any other part may be
// left for the administrator to supply.
unsigned BitOf(absl::string_view part) {
  return part == "glibc"    ? 16
         : IsCompiler(part) ? 8
         : part == "python" ? 4
         : part == "cuda"   ? 2
         : part == "cudnn"  ? 1
                            : 0;
}

class ToolchainSelector {
 public:
  // `inventory` may be null.
  ToolchainSelector(const Catalog& catalog, const FarmInventory* inventory, ToolchainQuery query)
      : catalog_(catalog), inventory_(inventory), query_(std::move(query)) {
    for (const RequiredPart& wanted : query_.parts) {
      if (FindPart(wanted.part)->is_layer && CanBeLayer(wanted)) as_layers_ |= BitOf(wanted.part);
    }
  }

  absl::StatusOr<v1::Supply> SupplyForNamedRoot() const {
    const RootDefinition* root = catalog_.FindRoot(query_.toolchain);
    const auto unmet = absl::c_find_if(query_.parts, [&](const RequiredPart& wanted) {
      return root != nullptr && (wanted.part == "glibc" || IsCompiler(wanted.part)) && !IsMet(*root, wanted);
    });
    if (unmet == query_.parts.end()) return SupplyFor(root);
    const Texts& has = root->offers.at(unmet->part);
    return absl::FailedPreconditionError(absl::StrCat(
        "toolchain '", root->name, "' has ", has.empty() ? "no " : "", PartTitle(unmet->part, JoinWithAnd(has)),
        ", and this build needs ", PartTitle(unmet->part, unmet->version + unmet->limits), "; choose another toolchain",
        unmet->part == "glibc" ? "" : " or --compiler"));
  }

  // Uses the worker's own system if there are no roots. Call it only if no part is unavailable.
  v1::Supply SupplyForBestRoot(const Roots& roots) const {
    std::optional<v1::Supply> best;
    for (const RootDefinition* root : roots) {
      if (Unmet(*root) != 0) continue;
      if (v1::Supply supply = SupplyFor(root); !best || Rank(supply) > Rank(*best)) best = std::move(supply);
    }
    return best ? *std::move(best) : SupplyFor(nullptr);
  }

  // Returns the parts that are missing from the root that comes nearest.
  std::vector<UnavailablePart> UnavailablePartsOf(const Roots& roots, const ReleaseRules& rules) const {
    unsigned unmet_by_all = roots.empty() ? 0 : ~0U;
    for (auto root = roots.begin(); root != roots.end() && unmet_by_all != 0; ++root)
      unmet_by_all = std::min(unmet_by_all, Unmet(**root));
    std::vector<UnavailablePart> unavailable;
    for (const RequiredPart& wanted : query_.parts) {
      if ((unmet_by_all & BitOf(wanted.part)) != 0)
        unavailable.push_back({wanted.part, FormatUnavailable(wanted, rules)});
      unmet_by_all &= ~BitOf(wanted.part);
    }
    return unavailable;
  }

 private:
  std::string FormatUnavailable(const RequiredPart& unmet, const ReleaseRules& rules) const {
    Texts glibcs;
    for (const RequiredPart& wanted : query_.parts) {
      if (wanted.part == "glibc") glibcs.push_back(wanted.limits);
    }
    const std::string roots = absl::StrCat("no root for ", rules.Name());
    if (unmet.part == "glibc") return absl::StrCat(roots, " has a glibc ", JoinWithAnd(glibcs));
    const std::string title = PartTitle(unmet.part, unmet.version.empty() ? unmet.limits : unmet.version);
    v1::Layer layer;
    layer.set_part(unmet.part);
    layer.set_version(unmet.version);
    return absl::StrCat(roots, glibcs.empty() ? "" : " with a glibc ", JoinWithAnd(glibcs), " has or can download ",
                        title, DependsOnCudaVersion(unmet.part) ? " for CUDA " + query_.cuda : "", "; ",
                        FormatSupplyHint(layer), ", or name a --toolchain that has it");
  }

  std::string Preferred(const std::string& part) const {
    const auto found = query_.preferred.find(part);
    if (found == query_.preferred.end()) return "";
    return IsCompiler(part) ? VersionPrefix(found->second, 1) : found->second;
  }

  // A root that is requested by name may be wanted for a source that compiles its CUDA code with nvcc.
  bool Suits(const RootDefinition& root, const std::string& part, const std::string& version) const {
    return part != "clang" || query_.cuda.empty() || !query_.toolchain.empty() || !root.cuda_clang.has_bounds() ||
           root.cuda_clang.Contains(version);
  }

  // Returns the preferred version if the root has it, or else the nearest acceptable one, or else an empty string.
  std::string Offer(const RootDefinition& root, const RequiredPart& wanted) const {
    if (DependsOnCudaVersion(wanted.part) && absl::c_any_of(query_.parts, [&](const RequiredPart& other) {
          return other.part == "cuda" && Offer(root, other).empty();
        })) {
      return "";
    }
    for (const std::string& version : NearestFirst(root.offers.at(wanted.part), Preferred(wanted.part))) {
      // The catalog may know a distribution's compiler by its major version only. The worker checks the rest.
      const bool may_be = IsCompiler(wanted.part) && VersionMatches(wanted.version, version);
      if ((wanted.IsMetBy(version) || may_be) && Suits(root, wanted.part, version)) return version;
    }
    return "";
  }

  bool CanBeLayer(const RequiredPart& wanted) const {
    const auto serves = [&](const v1::Layer& entry) {
      return entry.part() == wanted.part &&
             FolderEntryMatches(entry.version(), entry.cuda(), wanted.version, query_.cuda);
    };
    return absl::c_any_of(catalog_.layer_sources,
                          [&](const LayerSource& source) { return Has(source, wanted.part, wanted.version); }) ||
           (inventory_ != nullptr && absl::c_any_of(inventory_->supplied, serves));
  }

  // Returns the version that a compiler's layer over `root` would have, or an empty string if there can be none.
  std::string CompilerLayerVersion(const RootDefinition* root, const RequiredPart& wanted) const {
    // The layer uses the root's C++ library, which is known to work only for the root's own releases.
    if (root != nullptr && root->scope.tf.has_bounds() && !root->scope.tf.Contains(query_.release)) return "";
    for (const std::string& version : wanted.version.empty()
                                          ? NearestFirst(catalog_.versions.at(wanted.part), Preferred(wanted.part))
                                          : Texts{wanted.version}) {
      if (wanted.IsMetBy(version) && (root == nullptr || Suits(*root, wanted.part, version)) &&
          (version == wanted.version ? (as_layers_ & BitOf(wanted.part)) != 0 : CanBeLayer({wanted.part, version, ""})))
        return version;
    }
    return "";
  }

  bool IsMet(const RootDefinition& root, const RequiredPart& wanted) const {
    if (wanted.part == "glibc") return root.offers.at("glibc").empty() || !Offer(root, wanted).empty();
    if (!IsCompiler(wanted.part)) return (as_layers_ & BitOf(wanted.part)) != 0 || !Offer(root, wanted).empty();
    return !Offer(root, wanted).empty() || !CompilerLayerVersion(&root, wanted).empty();
  }

  unsigned Unmet(const RootDefinition& root) const {
    unsigned bits = 0;
    for (const RequiredPart& wanted : query_.parts) {
      if (BitOf(wanted.part) != 0 && !IsMet(root, wanted)) bits |= BitOf(wanted.part);
    }
    return bits;
  }

  // Ranks a supply, and a greater rank is better. In order of weight: the farm can obtain all of it, its gcc is the one
  // that its libstdc++ was made for, and its compiler is the tested one.
  std::tuple<bool, bool, bool> Rank(const v1::Supply& supply) const {
    const RequiredPart& compiler =
        *absl::c_find_if(query_.parts, [](const RequiredPart& wanted) { return IsCompiler(wanted.part); });
    const v1::Layer* layer = FindLayer(supply, compiler.part);
    const std::string& version = layer != nullptr ? layer->version() : VersionOf(supply.root(), compiler.part);
    return {inventory_ == nullptr || inventory_->has_micromamba || absl::c_none_of(supply.layers(), NeedsMicromamba),
            FindLayer(supply, "gcc") == nullptr, CompareVersions(version, Preferred(compiler.part)) == 0};
  }

  bool Has(const LayerSource& source, const std::string& part, const std::string& version) const {
    return source.part == part && (!source.cuda.has_bounds() || source.cuda.Contains(query_.cuda)) &&
           (source.version.empty() ? source.versions.Contains(version) : VersionMatches(source.version, version));
  }

  // Bazel's releases have three parts.
  std::string ExactVersion(const RequiredPart& wanted) const {
    if (wanted.part != "bazel") return wanted.version;
    const Texts& known = catalog_.versions.at("bazel");
    const auto newest =
        std::find_if(known.rbegin(), known.rend(), [&](const std::string& version) { return wanted.IsMetBy(version); });
    return newest != known.rend() ? *newest : VersionPrefix(wanted.version + ".0.0", 3);
  }

  std::optional<v1::Origin> FindOrigin(const RequiredPart& wanted, v1::Origin::KindCase kind) const {
    const std::string version = kind == v1::Origin::kConda ? wanted.version : ExactVersion(wanted);
    const std::string preferred = Preferred(wanted.part);
    for (const std::string& prefix : {VersionMatches(preferred, version) ? preferred : version, version}) {
      for (const LayerSource& source : catalog_.layer_sources) {
        if (source.origin.kind_case() == kind && Has(source, wanted.part, source.version.empty() ? version : prefix))
          return Substitute(source.origin, {{"{version}", version}, {"{cuda}", query_.cuda}});
      }
    }
    return std::nullopt;
  }

  static v1::Origin Substitute(v1::Origin origin, const Replacements& replacements) {
    for (std::string& text : origin.has_conda() ? *origin.mutable_conda()->mutable_packages()
                                                : *origin.mutable_download()->mutable_urls()) {
      text = absl::StrReplaceAll(text, replacements);
    }
    return origin;
  }

  v1::Layer LayerFor(const RootDefinition* root, RequiredPart wanted) const {
    if (IsCompiler(wanted.part) && wanted.version.empty()) wanted.version = CompilerLayerVersion(root, wanted);
    v1::Layer layer;
    layer.set_part(wanted.part);
    layer.set_version(wanted.version);
    for (const v1::Origin::KindCase kind : {v1::Origin::kDownload, v1::Origin::kConda}) {
      if (std::optional<v1::Origin> origin = FindOrigin(wanted, kind)) *layer.add_origins() = *std::move(origin);
    }
    // Otherwise conda would choose builds for the worker's glibc, which need not run in the root.
    if (NeedsMicromamba(layer) && root != nullptr && !root->offers.at("glibc").empty())
      layer.mutable_origins(0)->mutable_conda()->add_packages(kCondaGlibc + root->offers.at("glibc").front());
    return WithLayerKey(std::move(layer));
  }

  v1::Layer RootLayer(const RootDefinition& root, const v1::Toolchain& taken) const {
    Replacements replacements;
    Texts commands = root.setup;
    for (const auto& [part, offers] : root.offers) {
      const std::string& version = VersionOf(taken, part);
      replacements["{" + part + "}"] = version.empty() && !offers.empty() ? offers.back() : version;
      if (!version.empty() && root.setup_by_part.contains(part))
        absl::c_copy(root.setup_by_part.at(part), std::back_inserter(commands));
    }
    v1::Layer layer;
    layer.set_part(layer_part::kRoot);
    v1::Origin& origin = *layer.add_origins();
    root.image.empty() ? origin.set_folder(root.folder)
                       : origin.set_image(absl::StrReplaceAll(root.image, replacements));
    for (const std::string& command : commands) layer.add_setup(absl::StrReplaceAll(command, replacements));
    layer.set_version(WithLayerKey(layer).key().substr(0, 12));
    return WithLayerKey(std::move(layer));
  }

  // A null `root` stands for a toolchain that is installed on the worker.
  v1::Supply SupplyFor(const RootDefinition* root) const {
    v1::Supply supply;
    supply.mutable_root()->set_name(root != nullptr            ? root->name
                                    : query_.toolchain.empty() ? kHostToolchain
                                                               : query_.toolchain);
    if (root != nullptr) supply.add_layers();
    for (const RequiredPart& wanted : query_.parts) {
      const std::string offer = root == nullptr ? "" : Offer(*root, wanted);
      SetVersion(*supply.mutable_root(), wanted.part, offer);
      if (offer.empty() && FindPart(wanted.part)->is_layer) *supply.add_layers() = LayerFor(root, wanted);
    }
    if (root != nullptr) *supply.mutable_layers(0) = RootLayer(*root, supply.root());
    return supply;
  }

  const Catalog& catalog_;
  const FarmInventory* const inventory_;
  const ToolchainQuery query_;
  // The bits of the parts that can be layers at the required versions.
  unsigned as_layers_ = 0;
};

Roots DefaultRoots(const ReleaseRules& rules) {
  Roots roots;
  for (const RootDefinition& root : rules.catalog.roots) {
    if (root.is_default && root.scope.AppliesTo(rules.project, rules.version)) roots.push_back(&root);
  }
  return roots;
}

// A limit that comes with a version of CUDA or cuDNN holds whatever the source is.
void AddGlibcLimits(const ReleaseRules& rules, const Choices& choices, bool of_the_source,
                    std::vector<RequiredPart>& parts) {
  for (const Era& era : rules.catalog.eras) {
    if (era.glibc_versions.empty() || !era.scope.AppliesTo(rules.project, rules.version)) continue;
    if ((of_the_source || era.condition.cuda.has_bounds() || era.condition.cudnn.has_bounds()) &&
        choices.Meets(era.condition))
      parts.push_back({"glibc", "", era.glibc_versions});
  }
}

// Returns what RequiredParts would return for the spec, without the cost of making the spec.
std::vector<RequiredPart> PartsOf(const ReleaseRules& rules, const ParsedRequest& request, const Choices& choices) {
  // Before gcc 5, a major version had two parts.
  const int major_parts = absl::StartsWith(choices.compiler_version, "4.") ? 2 : 1;
  const bool is_exact = absl::StrContains(request.compiler_version, '.');
  std::vector<RequiredPart> parts = {
      {"python", choices.python, ""},
      {choices.compiler, is_exact ? request.compiler_version : VersionPrefix(choices.compiler_version, major_parts),
       ""}};
  for (const std::string* newest : {&request.glibc, &request.targets.oldest_glibc}) {
    if (!newest->empty()) parts.push_back({"glibc", "", "<=" + *newest});
  }
  AddGlibcLimits(rules, choices, !request.source.MayLiftLimits(), parts);
  const auto add_unless_hermetic = [&](const char* part, const std::string& version, const Texts& hermetic) {
    const auto is_it = [&](const std::string& key) { return VersionMatches(key, version); };
    if (!version.empty() && !(request.toolchain_patches.empty() && absl::c_any_of(hermetic, is_it)))
      parts.push_back({part, version, ""});
  };
  add_unless_hermetic("cuda", choices.cuda, rules.release.hermetic_cuda);
  add_unless_hermetic("cudnn", choices.cudnn, rules.release.hermetic_cudnn);
  return parts;
}

}  // namespace

absl::StatusOr<v1::Supply> MakeSupply(const ReleaseRules& rules, const Choices& choices, const v1::Spec& spec,
                                      const v1::Needs& needs) {
  ToolchainQuery query{RequiredParts(spec, needs),
                       rules.version,
                       spec.cuda(),
                       spec.toolchain(),
                       {{choices.compiler, choices.compiler_version}, {"cudnn", choices.cudnn}}};
  AddGlibcLimits(rules, choices, /*of_the_source=*/false, query.parts);
  const ToolchainSelector selector(rules.catalog, rules.inventory, std::move(query));
  if (!spec.toolchain().empty()) return selector.SupplyForNamedRoot();
  const Roots roots = DefaultRoots(rules);
  if (const std::vector<UnavailablePart> unavailable = selector.UnavailablePartsOf(roots, rules); !unavailable.empty())
    return absl::FailedPreconditionError(unavailable.front().message);
  return selector.SupplyForBestRoot(roots);
}

absl::StatusOr<v1::Supply> MakeImportSupply(const Catalog& catalog, const v1::Spec& spec) {
  return ToolchainSelector(catalog, nullptr,
                           {RequiredParts(spec, v1::Needs()), spec.version(), spec.cuda(), spec.toolchain(), {}})
      .SupplyForNamedRoot();
}

std::vector<UnavailablePart> FindUnavailableParts(const ReleaseRules& rules, const ParsedRequest& request,
                                                  const Choices& choices) {
  if (!request.toolchain.empty()) return {};
  std::vector<RequiredPart> parts = PartsOf(rules, request, choices);
  std::string key = choices.cuda;
  for (const RequiredPart& wanted : parts)
    key.append(" ").append(wanted.part).append(wanted.version).append(wanted.limits);
  const auto [known, is_new] = rules.unavailable_parts.try_emplace(std::move(key));
  if (is_new) {
    known->second =
        ToolchainSelector(rules.catalog, rules.inventory, {std::move(parts), rules.version, choices.cuda, "", {}})
            .UnavailablePartsOf(DefaultRoots(rules), rules);
  }
  return known->second;
}

Texts DefaultGlibcs(const ReleaseRules& rules) {
  Texts versions;
  for (const RootDefinition* root : DefaultRoots(rules))
    absl::c_copy(root->offers.at("glibc"), std::back_inserter(versions));
  SortVersions(versions);
  return versions;
}

std::string DefinitionDigest(const RootDefinition& root) {
  std::string text = absl::StrCat(root.image, "\n", root.folder, "\n", ShellCommand(root.setup));
  for (const auto& [part, commands] : root.setup_by_part)
    absl::StrAppend(&text, "\n", part, " ", ShellCommand(commands));
  return Sha256Hex(text).substr(0, 32);
}

}  // namespace wheelfarm

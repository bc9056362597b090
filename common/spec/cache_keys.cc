#include "common/spec/cache_keys.h"

#include <absl/strings/str_cat.h>

#include "common/catalog/parts.h"
#include "common/spec/identity.h"

namespace wheelfarm {
namespace {

v1::Spec ReleaseOf(const v1::Spec& spec) {
  v1::Spec release;
  release.set_package(spec.package());
  release.set_version(spec.version());
  return release;
}

// Neither GPUs nor CPU features change what is downloaded.
DownloadCacheKeys KeysFor(const std::string& kind, v1::Spec spec, const v1::Spec& related) {
  spec.clear_caps();
  spec.clear_isa();
  return {ShortKey(kind, spec), ShortKey(kind, related), IsReleaseBuild(spec)};
}

}  // namespace

std::vector<std::string> CacheNamespaces(const v1::Job& job, const std::string& toolchain_fingerprint) {
  const v1::Spec& spec = job.spec();
  v1::Spec changes;
  *changes.mutable_pip() = spec.pip();
  const std::string shared = spec.pip().empty() ? toolchain_fingerprint : ShortKey(toolchain_fingerprint, changes);
  if (!RunsUserCode(spec)) return {shared};
  if (HasUploadedCode(spec) && !job.askers().empty())
    return {ShortKey(absl::StrCat(toolchain_fingerprint, " user ", job.askers(0).user()), changes), shared};
  *changes.mutable_source() = spec.source();
  *changes.mutable_patches() = spec.patches();
  *changes.mutable_bazel_flags() = spec.bazel_flags();
  return {ShortKey(toolchain_fingerprint, changes), shared};
}

v1::Layer WithLayerKey(v1::Layer layer) {
  layer.clear_key();
  layer.set_key(ShortKey("layer", layer));
  return layer;
}

v1::Layer SourceLayer(const v1::Source::Git& git) {
  v1::Layer layer;
  layer.set_part(layer_part::kSource);
  v1::Origin::Git& origin = *layer.add_origins()->mutable_git();
  origin.set_url(git.url());
  origin.set_ref(git.tag().empty() ? git.commit() : "refs/tags/" + git.tag());
  return WithLayerKey(std::move(layer));
}

DownloadCacheKeys FetchCacheKeys(const v1::Spec& spec, const std::string& glibc) {
  return KeysFor("fetched " + glibc, spec, ReleaseOf(spec));
}

DownloadCacheKeys DependencyCacheKeys(const v1::Spec& spec, const std::string& glibc) {
  v1::Spec related = ReleaseOf(spec);
  related.set_python(spec.python());
  related.set_pip_extra(spec.pip_extra());
  *related.mutable_pip() = spec.pip();
  *related.mutable_pip_constraints() = spec.pip_constraints();
  *related.mutable_pip_only_binary() = spec.pip_only_binary();
  if (spec.has_cuda_runtime()) *related.mutable_cuda_runtime() = spec.cuda_runtime();
  return KeysFor("dependencies " + glibc, spec, related);
}

}  // namespace wheelfarm

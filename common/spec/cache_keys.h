// The keys under which the farm caches a build's results, layers and downloads. They decide which builds may share
// what.
#pragma once

#include <string>
#include <vector>

#include "wheelfarm/v1/job.pb.h"
#include "wheelfarm/v1/spec.pb.h"
#include "wheelfarm/v1/toolchain.pb.h"

namespace wheelfarm {

// Returns the namespaces of the action cache for a build, which writes to the first and reads from all. Only a build of
// the catalog's own source writes to its toolchain's shared namespace. Bazel's keys do not cover pip's packages, so a
// build with its own requirements does not even read that namespace.
//
// Builds of uploaded code write to the namespace of the user who first asked, so that an edit reuses the results of
// the one before. Other users may well ask for a public commit or flag, so those have a namespace of the spec's.
std::vector<std::string> CacheNamespaces(const v1::Job& job, const std::string& toolchain_fingerprint);

// Returns the layer with its key set to a hash of its other fields.
v1::Layer WithLayerKey(v1::Layer layer);

// Returns the layer that contains the checkout of a pinned git source.
v1::Layer SourceLayer(const v1::Source::Git& git);

// The keys under which the farm stores what a build downloads.
struct DownloadCacheKeys {
  // Only builds that run the same code share this key, since that code decides what is stored.
  std::string own;
  // A build that finds nothing under its own key starts from this one.
  std::string related;
  bool may_write_related = false;
};

// These return the keys for what the python and fetch steps download, and for the wheel's dependencies. Both depend on
// the toolchain's glibc, because pip chooses its files by that.
DownloadCacheKeys FetchCacheKeys(const v1::Spec& spec, const std::string& glibc);
DownloadCacheKeys DependencyCacheKeys(const v1::Spec& spec, const std::string& glibc);

}  // namespace wheelfarm

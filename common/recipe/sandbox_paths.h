// The paths inside a build's sandbox. They are the same on every worker, since they are part of Bazel's cache keys.
#pragma once

namespace wheelfarm {

// The build can write to the following paths.
inline constexpr const char* kWorkDirectory = "/build/src";
inline constexpr const char* kHomeDirectory = "/build/home";
inline constexpr const char* kPythonDirectory = "/build/python";
// Bazel's repository cache.
inline constexpr const char* kDownloadDirectory = "/build/downloads";
// The launcher of the Bazel that the checkout names, if that is not the toolchain's Bazel.
inline constexpr const char* kBazelDirectory = "/build/bazel";
// Archives that were recreated from their commits. They are stored with the build's other downloads.
inline constexpr const char* kArchiveDirectory = "/build/kept/archives";
inline constexpr const char* kOutputDirectory = "/out";

// The following paths are read-only.
inline constexpr const char* kProgramDirectory = "/wheelfarm/bin";
inline constexpr const char* kScriptDirectory = "/wheelfarm/scripts";
// A toolchain's layers, each under the name of its part.
inline constexpr const char* kPartDirectory = "/wheelfarm/parts";
// The worker's own certificates, since a root's may be old.
inline constexpr const char* kCertificates = "/wheelfarm/certificates.pem";
inline constexpr const char* kJavaTrustStore = "/wheelfarm/certificates.jks";
inline constexpr const char* kRunnerPath = "/wheelfarm/runner";
// A package's BundleDirectory, in the sandboxes that use its helper programs.
inline constexpr const char* kBundleDirectory = "/wheelfarm/bundle";
// This directory contains the spec's tree and patches, each named by its digest, and pip's constraints.
inline constexpr const char* kInputDirectory = "/wheelfarm/input";
inline constexpr const char* kConstraintsName = "constraints.txt";

// The fetch step leaves Bazel's log of its repository rules in the output directory, under this name.
inline constexpr const char* kFetchLogName = "fetch.log";

inline constexpr const char* kSearchPath = "/wheelfarm/bin:/usr/local/bin:/usr/bin:/bin";

}  // namespace wheelfarm

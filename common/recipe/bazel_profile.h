// Where the build step leaves Bazel's profile.
#pragma once

namespace wheelfarm {

// Older versions write a binary or a compressed profile, depending on flags that came and went.
inline constexpr const char* kFirstBazelWithProfile = "4";

// The profile is in the sandbox's output directory, under this name. The extension makes Bazel write plain JSON.
inline constexpr const char* kBazelProfileName = "profile.json";

}  // namespace wheelfarm

// The exact environment and commands that turn a spec into a wheel.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

// Where things are for the commands, and how many compiles may run at once.
struct BuildSite {
  std::string source_archive;
  std::string wheel_directory;
  std::string python;
  std::string gcc;
  std::string clang;
  std::string cuda;
  std::string cudnn;
  std::string bazel_version;
  std::string cache_url;
  int jobs = 1;
};

struct Step {
  std::string name;
  std::vector<std::string> argv;
  // The download proxy is open while it runs.
  bool downloads = false;
};

struct Plan {
  std::map<std::string, std::string> environment;
  // Run in order in one directory, which starts empty. They leave one wheel in the wheel directory.
  std::vector<Step> steps;
  // False for a Bazel too old for the shared cache.
  bool cached = false;
};

Plan MakePlan(const v1::Spec& spec, const BuildSite& site);

}  // namespace wheelfarm

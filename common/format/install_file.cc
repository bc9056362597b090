#include "common/format/install_file.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "common/base/text.h"
#include "common/checks/report.h"
#include "common/spec/cuda_runtime.h"

namespace wheelfarm {
namespace {

// TOML, YAML and JSON all read this form of a string.
std::string DoubleQuoted(const std::string& text) {
  return absl::StrCat("\"", absl::StrReplaceAll(PrintableLine(text), {{"\\", "\\\\"}, {"\"", "\\\""}}), "\"");
}

std::string ListOf(const std::vector<std::string>& items, absl::string_view before, absl::string_view after) {
  std::string text;
  for (const std::string& item : items) absl::StrAppend(&text, before, DoubleQuoted(item), after);
  return text;
}

std::string HeaderComment(const v1::Wheel& wheel) {
  std::string text = absl::StrCat("# Installs ", wheel.filename(), ", which is the farm's wheel ", wheel.id(), ".\n");
  if (!wheel.spec().cuda_runtime().libraries().empty())
    absl::StrAppend(&text, "# Note: ", FormatCudaRuntime(wheel.spec()), ".\n");
  return text;
}

// A direct reference finds the wheel whatever indexes the user has.
std::string DirectReference(const v1::Wheel& wheel, const std::string& url) {
  return absl::StrCat(WithExtra(wheel.spec().package(), wheel.extra()), " @ ", url);
}

std::vector<std::string> RequirementsWithLimits(const v1::Wheel& wheel, const std::string& url) {
  std::vector<std::string> requirements = {DirectReference(wheel, url + "#sha256=" + wheel.file().sha256())};
  if (!wheel.has_dependencies()) return requirements;
  absl::c_copy(wheel.spec().pip_constraints(), std::back_inserter(requirements));
  absl::c_copy(wheel.spec().pip(), std::back_inserter(requirements));
  return requirements;
}

std::vector<std::string> PipInContainer(const v1::Wheel& wheel) {
  std::vector<std::string> words = {"pip", "install", "--no-cache-dir",
                                    WithExtra("/opt/wheels/" + wheel.filename(), wheel.extra())};
  absl::c_copy(ExtraPipArguments(wheel), std::back_inserter(words));
  return words;
}

std::string BaseImage(const v1::Wheel& wheel) { return absl::StrCat("python:", wheel.spec().python(), "-slim"); }

std::string PyprojectFile(const v1::Wheel& wheel, const std::string& url) {
  std::string text =
      absl::StrCat(HeaderComment(wheel),
                   "[project]\nname = \"experiment\"\nversion = \"0\"\nrequires-python = \"==", wheel.spec().python(),
                   ".*\"\ndependencies = [\n", ListOf(RequirementsWithLimits(wheel, url), "    ", ",\n"),
                   "]\n\n[tool.uv]\nenvironments = [\"sys_platform == 'linux' and platform_machine == 'x86_64'\"]\n");
  const auto& only_binary = wheel.spec().pip_only_binary();
  if (!wheel.has_dependencies() || only_binary.empty()) return text;
  return absl::StrCat(text, "no-build-package = [\"", absl::StrJoin(only_binary, "\", \""), "\"]\n");
}

std::string CondaFile(const v1::Wheel& wheel, const std::string& url) {
  std::vector<std::string> lines = RequirementsWithLimits(wheel, url);
  if (wheel.has_dependencies() && !wheel.spec().pip_only_binary().empty())
    lines.push_back("--only-binary=" + absl::StrJoin(wheel.spec().pip_only_binary(), ","));
  return absl::StrCat(HeaderComment(wheel), "name: ", wheel.spec().package(),
                      "\nchannels:\n  - conda-forge\ndependencies:\n  - python=", wheel.spec().python(),
                      "\n  - pip\n  - pip:\n", ListOf(lines, "      - ", "\n"));
}

std::string Dockerfile(const v1::Wheel& wheel, const std::string& /*url*/) {
  const auto quote = [](std::string* out, const std::string& word) { *out += DoubleQuoted(word); };
  return absl::StrCat(HeaderComment(wheel), "FROM ", BaseImage(wheel), "\nCOPY ", wheel.filename(),
                      " /opt/wheels/\nRUN [", absl::StrJoin(PipInContainer(wheel), ", ", quote), "]\n");
}

std::string ApptainerFile(const v1::Wheel& wheel, const std::string& /*url*/) {
  return absl::StrCat("Bootstrap: docker\nFrom: ", BaseImage(wheel), "\n\n", HeaderComment(wheel), "\n%files\n    ",
                      wheel.filename(), " /opt/wheels/\n\n%post\n    ", ShellCommand(PipInContainer(wheel)),
                      "\n    rm -r /opt/wheels\n");
}

}  // namespace

std::string RequirementsFile(const v1::Wheel& wheel, const std::string& url,
                             const std::vector<std::string>& locked_dependencies) {
  std::string text =
      absl::StrCat(HeaderComment(wheel), DirectReference(wheel, url), " --hash=sha256:", wheel.file().sha256(), "\n");
  for (const std::string& line : locked_dependencies) absl::StrAppend(&text, line, "\n");
  return text;
}

const std::array<InstallFormat, 4>& InstallFormats() {
  static constexpr std::array<InstallFormat, 4> kFormats = {{{"pyproject", "pyproject.toml", false, PyprojectFile},
                                                             {"conda", "environment.yml", false, CondaFile},
                                                             {"dockerfile", "Dockerfile", true, Dockerfile},
                                                             {"apptainer", "tensorflow.def", true, ApptainerFile}}};
  return kFormats;
}

}  // namespace wheelfarm

#include "common/machine/profile.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <google/protobuf/util/json_util.h>
#include <re2/re2.h>
#include <sys/utsname.h>

#include "common/base/config_file.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/machine/probe.h"
#include "common/machine/tool_output.h"
#include "common/net/address.h"

namespace wheelfarm {
namespace {

std::string TomlText(const std::string& text) {
  return absl::StrCat("\"", absl::StrReplaceAll(PrintableLine(text), {{"\\", "\\\\"}, {"\"", "\\\""}}), "\"");
}

std::string PythonOnPath() {
  std::string version;
  const absl::StatusOr<ProcessOutput> output = RunAndCapture({"python3", "--version"}, absl::Seconds(10));
  if (output.ok()) RE2::PartialMatch(output->text, R"(^Python (\d+\.\d+))", &version);
  return version;
}

// A packaged program runs on its own copies of glibc and libstdc++, so the system's own tools are asked.
std::string SystemGlibc() {
  std::string version;
  RE2::PartialMatch(
      RunAndCapture({"/usr/bin/getconf", "GNU_LIBC_VERSION"}, absl::Seconds(10)).value_or(ProcessOutput()).text,
      R"(glibc (\d+\.\d+))", &version);
  return version;
}

// The file libstdc++.so.6.0.N has the symbol versions up to 3.4.N.
std::string SystemGlibcxx() {
  const std::string cache = RunAndCapture({"/sbin/ldconfig", "-p"}, absl::Seconds(10)).value_or(ProcessOutput()).text;
  std::string path;
  std::string last;
  std::error_code error;
  const bool found = RE2::PartialMatch(cache, R"(libstdc\+\+\.so\.6 \(libc6,x86-64.*=> (.+))", &path) &&
                     RE2::PartialMatch(fs::canonical(path, error).string(), R"(\.so\.6\.0\.(\d+)$)", &last);
  return found ? "3.4." + last : "";
}

// A profile starts as TOML does, or has a key that only a profile has. The keys of os-release are in capitals.
bool IsToml(const std::string& text) {
  static const RE2 kToml(R"(^(?:\s|#[^\n]*(?:\n|$))*(?:$|[a-z_.]+ *=|\[\[?\w+\]\]?\s*\n)|)"
                         R"((?m:^\s*(?:(?:cpu_features|gpu_driver|platform) *=|\[\[gpu\]\])))",
                         RE2::Latin1);
  return RE2::PartialMatch(text, kToml);
}

absl::StatusOr<v1::Machine> ParseToml(const std::string& text, const std::string& name) {
  // Anyone may paste one into the dashboard, and the parser recurses once for each part of a dotted key.
  constexpr std::size_t kMaxBytes = 8 << 10;
  if (text.size() > kMaxBytes)
    return absl::InvalidArgumentError(name + " is over a profile's limit of 8 KiB; write one with 'wheelfarm probe'");
  ASSIGN_OR_RETURN(const ConfigFile file, ConfigFile::Parse(text, name));
  v1::Machine machine;
  machine.set_platform(file.Text("platform"));
  machine.set_python(file.Text("python"));
  machine.set_glibc(file.Text("glibc"));
  machine.set_glibcxx(file.Text("glibcxx"));
  machine.set_gpu_driver(file.Text("gpu_driver"));
  for (const std::string& features : file.Texts("cpu_features")) machine.add_cpu_features(features);
  for (const ConfigFile& table : file.Tables("gpu")) {
    v1::Gpu& gpu = *machine.add_gpus();
    gpu.set_name(table.Text("name"));
    gpu.set_capability(table.Text("capability"));
  }
  RETURN_IF_ERROR(file.Finish());
  return machine;
}

}  // namespace

v1::Machine ProbeProfileWithoutGpus(const Catalog& catalog) {
  v1::Machine machine = ProbeCpuAndMemory(catalog);
  utsname system{};
  uname(&system);
  machine.set_name(PrintableLine(HostName()));
  machine.set_platform(absl::StrCat(LowerAndTrim(system.sysname), "-", system.machine));
  machine.set_python(PythonOnPath());
  machine.set_glibc(SystemGlibc());
  machine.set_glibcxx(SystemGlibcxx());
  return machine;
}

absl::StatusOr<v1::Machine> ProbeProfile(const Catalog& catalog) {
  v1::Machine machine = ProbeProfileWithoutGpus(catalog);
  const absl::Status gpus = ProbeGpus(catalog, machine);
  if (gpus.ok()) return machine;
  return absl::InternalError(
      absl::StrCat(gpus.message(), "; mend the driver, or take nvidia-smi off PATH to do without GPUs"));
}

bool NamesOtherSystem(const std::string& text) {
  static const RE2 kOtherSystem("mac|mac ?os(?: ?x)?|os ?x|darwin|windows|jetson|arm64|aarch64");
  return RE2::FullMatch(LowerAndTrim(text), kOtherSystem);
}

bool IsMachineName(const std::string& text) {
  static const RE2 kReserved(R"((?i)this-machine|.*\.(toml|json|txt|log|out))");
  return IsValidName(text) && !RE2::FullMatch(text, kReserved) && !NamesOtherSystem(text);
}

std::string FormatProfile(const v1::Machine& machine) {
  std::string text =
      absl::StrCat("# The machine ", PrintableLine(machine.name()), ", for 'wheelfarm build --for FILE'.\n");
  for (const auto& [key, value] : {std::pair{"platform", machine.platform()},
                                   {"python", machine.python()},
                                   {"glibc", machine.glibc()},
                                   {"glibcxx", machine.glibcxx()},
                                   {"cpu_features", absl::StrJoin(machine.cpu_features(), " ")},
                                   {"gpu_driver", machine.gpu_driver()}}) {
    if (!value.empty()) absl::StrAppend(&text, key, " = ", TomlText(value), "\n");
  }
  for (const v1::Gpu& gpu : machine.gpus()) {
    absl::StrAppend(&text, "\n[[gpu]]\nname = ", TomlText(gpu.name()), "\ncapability = ", TomlText(gpu.capability()),
                    "\n");
  }
  return text;
}

absl::StatusOr<v1::Machine> ParseProfile(const std::string& text, const std::string& name, const Catalog& catalog) {
  v1::Machine machine;
  if (absl::StartsWith(absl::StripLeadingAsciiWhitespace(text), "{")) {
    if (const auto read = google::protobuf::util::JsonStringToMessage(text, &machine); !read.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat(name, " is not the JSON of 'wheelfarm probe': ", read.message().ToString()));
    }
  } else {
    ASSIGN_OR_RETURN(machine, IsToml(text) ? ParseToml(text, name) : ParseToolOutput(text, name, catalog));
  }
  if (machine.ByteSizeLong() == 0)
    return absl::InvalidArgumentError(name + " is an empty profile; write one with 'wheelfarm probe'");
  return machine;
}

absl::StatusOr<v1::Machine> ReadProfile(const fs::path& path, const Catalog& catalog) {
  const absl::StatusOr<std::string> bytes = ReadFile(path, 1 << 20);
  if (!bytes.ok())
    return absl::InvalidArgumentError(
        absl::StrCat(bytes.status().message(), "; give --for this-machine, or a file from 'wheelfarm probe'"));
  return ParseProfile(DecodeTextFile(*bytes), path.string(), catalog);
}

}  // namespace wheelfarm

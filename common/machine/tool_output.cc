#include "common/machine/tool_output.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/machine/probe.h"
#include "common/spec/capability.h"
#include "common/spec/gpu_names.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMostGpus = 64;
// Four times as much as any CPU has.
constexpr std::size_t kMostFlagBytes = 16 << 10;

// The labels of lscpu are translated, so its lines are known by their values.
constexpr const char* kArchitecture = R"((?m)^[^=#\n]*(?::|：)\s+(x86_64|aarch64|ppc64le|s390x|riscv64|i686)\s*$)";
constexpr const char* kFlags = R"((?m)^[^=#\n]*(?::|：)\s*(fpu [\w \t]*(?:\n[ \t]*[a-z0-9_][a-z0-9_ \t]*$)*))";
constexpr const char* kSmi = R"((?m)^[^=#\n]*(?:NVIDIA-SMI |Driver Version\s*:|GPU \d+: |Failed to initialize NVML))";

std::string FirstMatch(const std::string& text, const char* pattern) {
  std::string found;
  RE2::PartialMatch(text, pattern, &found);
  return found;
}

// On a terminal, lscpu breaks its list of flags into lines, also in the middle of a word.
std::vector<std::string> CpuFeaturesIn(const std::string& lines, const Catalog& catalog) {
  const auto known = [&](const std::string& flags) { return ParseCpuFeatures("flags: " + flags, catalog); };
  std::vector<std::string> flags;
  for (const absl::string_view line : absl::StrSplit(lines, '\n')) {
    std::vector<std::string> words = absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
    if (!flags.empty() && !words.empty() && !known(flags.back() + words.front()).empty()) {
      words.front().insert(0, flags.back());
      flags.pop_back();
    }
    flags.insert(flags.end(), words.begin(), words.end());
  }
  return known(absl::StrJoin(flags, " "));
}

// From the first kind of output that is there. Only the table cuts names short.
std::vector<std::string> GpuNamesIn(const std::string& text) {
  std::vector<std::string> names;
  for (const char* pattern : {R"((?m)^\s*GPU \d+: (.*?) *(?:\(UUID.*)?$)", R"((?m)^\s*Product Name\s*: (.*?) *$)",
                              R"((?m)^\s*\|\s+\d+\s+(\S[^|]*?)\s+(?:On|Off|WDDM|TCC|N/A)\s*\|\s*[0-9A-Fa-f]+:)"}) {
    const RE2 line(pattern);
    re2::StringPiece rest(text);
    for (std::string name; RE2::FindAndConsume(&rest, line, &name);) names.push_back(PrintableLine(name, 100));
    if (!names.empty()) break;
  }
  return names;
}

absl::Status AddGpus(const std::string& text, const Catalog& catalog, v1::Machine& machine) {
  const std::vector<std::string> names = GpuNamesIn(text);
  if (names.size() > kMostGpus) return absl::InvalidArgumentError("it lists over 64 GPUs; give one machine at a time");
  if (names.empty() && RE2::PartialMatch(text, kSmi)) {
    return absl::InvalidArgumentError(
        "nvidia-smi lists no GPU; add the output of 'nvidia-smi -L', or leave its part out to do without GPUs");
  }
  for (const std::string& name : names) {
    std::string whole_words = name;
    RE2::Replace(&whole_words, R"([^ -]*\.\.\.$)", "");
    const std::map<int, std::string> found = GpusNamed(whole_words, catalog);
    if (found.size() != 1) {
      return absl::InvalidArgumentError(
          absl::StrCat("the GPU ", Quoted(name),
                       whole_words == name ? " is not known by that name; use the output of 'wheelfarm probe' instead"
                                           : " has its name cut short; add the output of 'nvidia-smi -L'"));
    }
    v1::Gpu& gpu = *machine.add_gpus();
    gpu.set_name(name);
    gpu.set_capability(Capability{found.begin()->first}.Dotted());
  }
  machine.set_gpu_driver(FirstMatch(text, R"(Driver Version\s*:\s*(\d+(?:\.\d+){1,2}))"));
  return absl::OkStatus();
}

// Browsers and chat programs turn spaces into ones that do not break.
std::string Plain(const std::string& text) {
  return absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}, {"\u00a0", " "}});
}

}  // namespace

bool IsToolOutput(const std::string& text) {
  const std::string plain = Plain(text);
  return absl::c_any_of(std::array{kArchitecture, kFlags, kSmi},
                        [&](const char* pattern) { return RE2::PartialMatch(plain, pattern); });
}

absl::StatusOr<v1::Machine> ParseToolOutput(const std::string& text, const std::string& name, const Catalog& catalog) {
  const std::string plain = Plain(text);
  v1::Machine machine;
  const std::string architecture = FirstMatch(plain, kArchitecture);
  if (!architecture.empty()) machine.set_platform("linux-" + architecture);
  if (const std::string flags = FirstMatch(plain, kFlags); !flags.empty()) {
    const std::vector<std::string> features = CpuFeaturesIn(flags.substr(0, kMostFlagBytes), catalog);
    machine.add_cpu_features(features.empty() ? "none" : absl::StrJoin(features, " "));
  } else if (architecture == "x86_64") {
    return absl::InvalidArgumentError(name +
                                      " lacks lscpu's line of flags; add that, or 'grep -m1 flags /proc/cpuinfo'");
  }
  RETURN_IF_ERROR(WithContext(AddGpus(plain, catalog, machine), name));
  machine.set_python(FirstMatch(plain, R"((?m)^\s*Python (\d\.\d+))"));
  machine.set_glibc(FirstMatch(plain, R"((?m)^\s*ldd \(.*\) (\d+\.\d+))"));
  return machine;
}

}  // namespace wheelfarm

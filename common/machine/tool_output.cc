#include "common/machine/tool_output.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <algorithm>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/machine/pasted_parts.h"

namespace wheelfarm {
namespace {

// Anyone may paste into the dashboard, so the size is limited. The /proc/cpuinfo of 350 cores still fits.
constexpr std::size_t kMaxPastedLines = 10'000;
constexpr std::size_t kMaxBytes = 1 << 20;
// This is four times the length of any CPU's flags.
constexpr std::size_t kMaxLineBytes = 16 << 10;
constexpr std::size_t kMaxRanges = 8;

// Terminals add colours, and browsers and chat programs turn spaces into ones that do not break.
std::string NormalizePastedText(const std::string& text) {
  static const RE2 kColour(R"(\x1b\[[\d;]*[A-Za-z])", RE2::Latin1);
  std::string plain = absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}, {"\u00a0", " "}, {"\u202f", " "}});
  RE2::GlobalReplace(&plain, kColour, "");
  std::replace(plain.begin(), plain.end(), '\0', ' ');
  return plain;
}

// Collects the ranges of lines that no parser used.
class UnreadLines {
 public:
  // Blank lines are never added, so they do not split a range.
  void Add(std::size_t number, bool was_read) {
    if (!was_read && !in_range_) ranges_.emplace_back(number, number);
    if (!was_read) ranges_.back().second = number;
    in_range_ = !was_read;
  }

  bool empty() const { return ranges_.empty(); }

  std::string ToString() const {
    std::vector<std::string> ranges;
    for (const auto& [first, last] : ranges_) {
      if (ranges.size() == kMaxRanges) {
        ranges.emplace_back("later ones");
        break;
      }
      ranges.push_back(first == last ? absl::StrCat(first) : absl::StrCat(first, "-", last));
    }
    const bool is_one = ranges_.size() == 1 && ranges_.front().first == ranges_.front().second;
    return absl::StrCat(is_one ? "line " : "lines ", JoinWithAnd(ranges));
  }

 private:
  std::vector<std::pair<std::size_t, std::size_t>> ranges_;
  bool in_range_ = false;
};

// A machine may have several toolkits, and the version that nvidia-smi shows is only the newest that its driver runs.
void AddToolkitRemark(const std::string& text, PastedNotes& notes) {
  static const RE2 kToolkit(
      R"((?im)^[^|\n]*?\b(?:cuda|cudnn)(?:/cudnn)?(?: version| toolkit)?[ :=*v-]{0,4}\d{1,2}\b|nvcc)");
  if (RE2::PartialMatch(text, kToolkit))
    notes.remarks.emplace_back(
        "its versions of CUDA and cuDNN were not taken; give --cuda and --cudnn to ask for them");
}

}  // namespace

absl::StatusOr<v1::Machine> ParseToolOutput(const std::string& text, const std::string& name, const Catalog& catalog) {
  static const RE2 kWord("[[:alnum:]]");
  if (text.size() > kMaxBytes)
    return absl::InvalidArgumentError(name + " is over the limit of 1 MiB; give the output of lscpu instead");
  const std::string plain = NormalizePastedText(text);
  ASSIGN_OR_RETURN(GpuNames gpu_names, GpuNames::Load(catalog));
  ASSIGN_OR_RETURN(PastedSystem system, PastedSystem::Make());
  PastedCpu cpu(catalog);
  PastedGpus gpus(std::move(gpu_names), plain);
  UnreadLines unread;
  std::size_t number = 0;
  for (const absl::string_view whole : absl::StrSplit(plain, '\n')) {
    if (++number > kMaxPastedLines)
      return absl::InvalidArgumentError(name + " is over the limit of 10,000 lines; give the output of lscpu instead");
    const std::string line(whole.substr(0, kMaxLineBytes));
    ASSIGN_OR_RETURN(const bool of_cpu, cpu.Read(line));
    const bool of_gpus = gpus.Read(line);
    const bool of_system = system.Read(line);
    if (RE2::PartialMatch(line, kWord)) unread.Add(number, of_cpu || of_gpus || of_system);
  }

  v1::Machine machine;
  PastedNotes notes;
  RETURN_IF_ERROR(cpu.Finish(machine, notes));
  RETURN_IF_ERROR(WithContext(gpus.Finish(machine, notes), name));
  system.Finish(machine, notes);
  const bool is_only_platform = notes.read.size() == 1 && machine.platform() == "linux-x86_64";
  if (notes.read.empty() || is_only_platform) {
    return absl::InvalidArgumentError(absl::StrCat(
        name, is_only_platform ? " lacks lscpu's line of flags, and" : "", " does not tell ",
        JoinWithAnd(notes.missing, "or"),
        "; give the output of 'wheelfarm probe', or of 'lscpu; nvidia-smi -L; python3 -V; ldd --version'"));
  }
  AddToolkitRemark(plain, notes);
  machine.add_notes("read: " + absl::StrJoin(notes.read, "; "));
  if (!unread.empty()) machine.add_notes("not read: " + unread.ToString());
  if (!notes.missing.empty()) machine.add_notes("the text does not tell " + JoinWithAnd(notes.missing, "or"));
  for (const std::string& remark : notes.remarks) machine.add_notes(remark);
  return machine;
}

}  // namespace wheelfarm

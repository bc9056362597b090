#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "common/base/text.h"
#include "common/catalog/capability.h"
#include "common/machine/pasted_parts.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxGpus = 64;
constexpr std::size_t kMaxRemarks = 4;
constexpr std::size_t kMaxGpuLineBytes = 1000;
// No TensorFlow runs on a lower capability.
constexpr int kMinCapability = 30;

// Only nvidia-smi's table cuts names short.
std::string WholeWords(std::string name) {
  static const RE2 kCut(R"([^ -]*\.\.\.$)");
  RE2::Replace(&name, kCut, "");
  return name;
}

}  // namespace

PastedGpus::PastedGpus(GpuNames names, const std::string& whole_text)
    : names_(std::move(names)),
      has_smi_(RE2::PartialMatch(whole_text, R"(NVIDIA-SMI |(?m)^\s*(?:Driver|KMD) Version\s+:|initialize NVML)")) {}

void PastedGpus::Add(const std::string& name, GpuMeanings meanings) {
  Found gpu{PrintableLine(absl::StripAsciiWhitespace(name), 100), std::move(meanings)};
  if (found_.size() <= kMaxGpus && !absl::c_linear_search(found_, gpu)) found_.push_back(std::move(gpu));
}

bool PastedGpus::Read(const std::string& line) {
  static const RE2 kNoGpu(R"((?i)audio|usb|ethernet|bridge:|nvswitch|subsystem:)");
  static const RE2 kTable(R"(^\s*[|+])");
  const std::string start = line.substr(0, kMaxGpuLineBytes);
  const bool has_driver = ReadDriver(start);
  if (ReadListing(start)) return true;
  // The table's other cells have such words as "P4", which is a power state there.
  if (has_smi_ && RE2::PartialMatch(start, kTable)) return true;
  if (RE2::PartialMatch(start, kNoGpu)) return has_driver;
  const bool has_names = ReadNames(start);
  return ReadCapabilities(start) || has_names || has_driver;
}

bool PastedGpus::ReadDriver(const std::string& line) {
  static const RE2 kDriver(
      R"((?i)(?:driver|kmd|kernel module(?: for \w+)?|kernel reported|nvidia-smi|nvidia|mib,)(?: version)?(?: is)?[\s:="|*v]*)"
      R"((\d{3}\.\d{2,3}(?:\.\d{1,3})?)\b)");
  // Of nvidia-smi's two numbers, the last is the driver's.
  bool found = false;
  for (re2::StringPiece rest(line); RE2::FindAndConsume(&rest, kDriver, &driver_);) found = true;
  return found;
}

// Reads capabilities as TensorFlow's log, deviceQuery and people give them. In "3.0. The minimum required ... is 3.5",
// only the first counts.
bool PastedGpus::ReadCapabilities(const std::string& line) {
  static const RE2 kStated(
      R"((?i)(?:compute[ _]?(?:cap|compatib)[a-z]*|\bcompute|cuda capability|capability major/minor version number|^\W*capability))"
      R"([\s:="|*(]*((?:\d{1,2}\.\d\b(?:[,/ ]|and)*)+))");
  static const RE2 kInParts(R"(\bmajor: (\d{1,2}) minor: (\d)\b)");
  static const RE2 kNumber(R"((\d{1,2})\.(\d))");
  static const RE2 kOfAWheel(R"((?i)(?:requires?|needs?|minimum|at least)\b[^.]*capabilit[^.]*\d\.\d\W*$)");
  std::string numbers;
  std::string minor;
  std::string of_the_gpu = line;
  RE2::Replace(&of_the_gpu, kOfAWheel, "");
  if (RE2::PartialMatch(line, kInParts, &numbers, &minor)) {
    absl::StrAppend(&numbers, ".", minor);
  } else if (!RE2::PartialMatch(of_the_gpu, kStated, &numbers)) {
    return false;
  }
  re2::StringPiece rest(numbers);
  for (int first = 0, last = 0; RE2::FindAndConsume(&rest, kNumber, &first, &last);) Add("", {{first * 10 + last, ""}});
  return true;
}

// Reads a line of nvidia-smi or lspci, which is certainly a GPU whether or not its name is known.
bool PastedGpus::ReadListing(const std::string& line) {
  static const RE2 kListed(R"(^\s*GPU \d+: (.*?) *\(UUID)");
  static const RE2 kQueried(R"(^\s*Product Name\s+: (.*?) *$)");
  static const RE2 kInTable(R"(^\s*\|\s+\d+\s+(\S[^|]*?)\s+(?:On|Off|WDDM|TCC|N/A)\s*\|\s*[0-9A-Fa-f]+:)");
  static const RE2 kOnBus(
      R"((?i)(?:VGA compatible|3D|Display) controller(?: \[\w+\])?\W+NVIDIA Corp\w*\W*(.*?) *(?:\(rev.*)?$)");
  static const RE2 kDeviceId(R"((?:Device |10de:)([0-9a-f]{4})\b)");
  std::string name;
  if (!RE2::PartialMatch(line, kListed, &name) && !RE2::PartialMatch(line, kInTable, &name) &&
      !(has_smi_ && RE2::PartialMatch(line, kQueried, &name)) && !RE2::PartialMatch(line, kOnBus, &name))
    return false;
  if (std::string id; RE2::PartialMatch(name, kDeviceId, &id)) {
    const std::optional<int> capability = names_.CapabilityOfDevice(id);
    if (capability || absl::StartsWith(name, "Device")) {
      Add(name, capability ? GpuMeanings{{*capability, name}} : GpuMeanings());
      return true;
    }
  }
  Add(name, names_.Lookup(WholeWords(name)));
  return true;
}

bool PastedGpus::ReadNames(const std::string& line) {
  static const RE2 kLabel(
      R"((?i)^\W*(?:gpus?(?: model| name| type)?(?: and memory)?|graphics(?: card)?|video card|card))"
      R"( ?\d*\W*?[:=|]|\bname: .*(?:major:|bus id|computeCap))");
  static const RE2 kOnlyCounts(R"((?i)(?:\W|\d{1,2} ?x?\b|x\d|and)*)");
  static const RE2 kUnknown(
      R"((?i)\b((?:(?:geforce|quadro|tesla|gtx|rtx) ?)+(?:pro )?[a-z]{0,2}\d{2,4}[a-z]*\b|nvidia [a-z]{1,2}\d{2,4}[a-z]*\b))");
  std::vector<GpuMention> mentions = names_.Find(line);
  std::string rest = line;
  for (const GpuMention& mention : mentions)
    rest.replace(mention.begin, mention.end - mention.begin, mention.end - mention.begin, ' ');
  const bool is_about_gpus = RE2::PartialMatch(line, kLabel) || RE2::FullMatch(rest, kOnlyCounts);
  // In "GF117M [GeForce 610M/710M]", the chip alone decides the capability.
  const auto chip = absl::c_find_if(
      mentions, [](const GpuMention& mention) { return mention.kind == GpuMention::Kind::kChip && mention.branded; });
  const bool has_chip = chip != mentions.end();
  if (has_chip) mentions = {GpuMention(*chip)};
  // In "Xeon X5690, 2x A100", a name is a GPU's if it is all of one item.
  const auto is_whole_item = [&](const GpuMention& mention) {
    const std::size_t begin = rest.find_last_of(",;", mention.begin) + 1;
    return RE2::FullMatch(rest.substr(begin, rest.find_first_of(",;", mention.end) - begin), kOnlyCounts);
  };
  std::erase_if(mentions, [&](const GpuMention& mention) {
    return !mention.branded && !is_about_gpus && !is_whole_item(mention);
  });
  for (const GpuMention& mention : mentions) {
    const std::string name = line.substr(mention.begin, mention.end - mention.begin);
    Add(absl::StrContains(name, '[') ? name + "]" : name, mention.meanings);
  }
  std::string unknown;
  if (!has_chip && RE2::PartialMatch(rest, kUnknown, &unknown)) Add(unknown, {});
  return !mentions.empty() || !unknown.empty();
}

std::optional<std::string> PastedGpus::WhyUnidentified(const Found& gpu) const {
  const std::string whole_words = WholeWords(gpu.name);
  const bool is_cut = whole_words != gpu.name;
  // A capability that is written alone is that of an unknown GPU, unless a known one has it.
  const auto stands_alone = [&](const Found& stated) {
    return stated.name.empty() && absl::c_none_of(found_, [&](const Found& other) {
             return !other.name.empty() && other.meanings.contains(stated.meanings.begin()->first);
           });
  };
  const auto identifies_it = [&](const Found& other) {
    return other.meanings.size() == 1 &&
           (gpu.meanings.contains(other.meanings.begin()->first) || (gpu.meanings.empty() && stands_alone(other)) ||
            (is_cut && absl::StartsWith(other.name, whole_words)));
  };
  if (absl::c_any_of(found_, identifies_it)) return std::nullopt;
  const std::string subject = "the GPU " + Quoted(gpu.name);
  if (is_cut) return subject + " has its name cut short; add the output of 'nvidia-smi -L'";
  if (gpu.meanings.empty()) {
    return subject + " is not known by that name; add a line such as 'compute capability 8.6', or use the output of " +
           "'wheelfarm probe' instead";
  }
  return absl::StrCat(subject, " may be ", FormatMeanings(gpu.meanings), "; add a line such as 'compute capability ",
                      Capability{gpu.meanings.rbegin()->first}.Dotted(), "', or the output of lspci");
}

absl::Status PastedGpus::Finish(v1::Machine& machine, PastedNotes& notes) const {
  if (found_.size() > kMaxGpus) return absl::InvalidArgumentError("it lists over 64 GPUs; give one machine at a time");
  if (found_.empty() && has_smi_) {
    return absl::InvalidArgumentError(
        "nvidia-smi lists no GPU; add the output of 'nvidia-smi -L', or leave its part out to do without GPUs");
  }
  // Several tools may list one GPU, so each capability is taken once.
  std::map<int, std::string> name_by_capability;
  std::vector<std::string> problems;
  for (const Found& gpu : found_) {
    if (gpu.meanings.size() == 1) {
      std::string& name = name_by_capability[gpu.meanings.begin()->first];
      if (!gpu.name.empty() && (name.empty() || absl::EndsWith(name, "..."))) name = gpu.name;
    } else if (const std::optional<std::string> problem = WhyUnidentified(gpu);
               problem && problems.size() < kMaxRemarks) {
      problems.push_back(*problem);
    }
  }
  for (const auto& [number, name] : name_by_capability) {
    const std::string capability = Capability{number}.Dotted();
    const std::string description =
        absl::StrCat(name.empty() ? "a GPU" : "the GPU " + Quoted(name), " of capability ", capability);
    if (number < kMinCapability) {
      notes.read.push_back(description + ", which is too old for any TensorFlow and is left out");
      continue;
    }
    notes.read.push_back(description);
    v1::Gpu& gpu = *machine.add_gpus();
    gpu.set_name(name.empty() ? "GPU" : name);
    gpu.set_capability(capability);
  }
  if (machine.gpus().empty() && !problems.empty()) {
    const auto unknown = absl::c_find_if(
        found_, [](const Found& gpu) { return gpu.meanings.size() != 1 && WholeWords(gpu.name) == gpu.name; });
    if (unknown == found_.end()) return absl::InvalidArgumentError(problems.front());
    // No request can be made for it, but the wheels without GPU code can still be judged.
    machine.add_gpus()->set_name(unknown->name);
  }
  for (const std::string& problem : problems)
    notes.remarks.push_back((name_by_capability.empty() ? "" : "left out: ") + problem);
  machine.set_gpu_driver(driver_);
  if (!driver_.empty()) notes.read.push_back("driver " + driver_);
  if (found_.empty()) notes.missing.emplace_back("any GPU of NVIDIA's");
  if (driver_.empty() && !machine.gpus().empty()) notes.missing.emplace_back("the GPU's driver");
  return absl::OkStatus();
}

}  // namespace wheelfarm

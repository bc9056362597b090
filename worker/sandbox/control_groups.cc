#include "worker/sandbox/control_groups.h"

#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <re2/re2.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "common/base/digest.h"
#include "common/base/status.h"

namespace wheelfarm {
namespace {

constexpr const char* kMount = "/sys/fs/cgroup";
constexpr absl::Duration kGroupSampleInterval = absl::Milliseconds(200);

absl::Status WriteControlFile(const fs::path& file, const std::string& value) {
  ASSIGN_OR_RETURN(const Fd opened, OpenFile(file, O_WRONLY));
  return WithContext(WriteAll(opened, value), file.string());
}

std::vector<std::string> WordsIn(const fs::path& file) {
  return absl::StrSplit(ReadFile(file).value_or(""), absl::ByAnyChar(" \n"), absl::SkipEmpty());
}

// `controller` is a controller of cgroup v1, or "" for v2. Returns an empty path if groups cannot be created there.
fs::path OwnGroup(const std::string& controller) {
  std::string name;
  if (!RE2::PartialMatch(ReadFile("/proc/self/cgroup").value_or(""), "(?m)^\\d+:" + controller + ":/(.*)$", &name))
    return {};
  fs::path group = fs::path(kMount) / controller / name;
  if (!PathExists(group)) group = fs::path(kMount) / controller;  // A container sees its own group as the top one.
  return access((group / "cgroup.procs").c_str(), W_OK) == 0 && access(group.c_str(), W_OK) == 0 ? group : fs::path();
}

// In cgroup v2, only a group that has no process of its own can delegate controllers.
bool DelegateController(const fs::path& group, const std::string& controller) {
  const fs::path control = group / "cgroup.subtree_control";
  if (group.empty() || !absl::c_linear_search(WordsIn(group / "cgroup.controllers"), controller)) return false;
  if (WordsIn(group / "cgroup.procs") == std::vector{std::to_string(getpid())}) {
    mkdir((group / "worker").c_str(), 0755);
    WriteControlFile(group / "worker/cgroup.procs", "0").IgnoreError();
  }
  // The kernel would delegate "pids" anyway, to groups that no process could join. The top group has no type.
  const bool is_shared = PathExists(group / "cgroup.type") && !WordsIn(group / "cgroup.procs").empty();
  return !is_shared && WriteControlFile(control, "+" + controller).ok();
}

// Removes the groups of workers that were killed.
void RemoveOrphans(const fs::path& parent) {
  static const RE2 kName(R"(wheelfarm-(\d+)-\w+)");
  for (const fs::path& group : ListOrEmpty(parent)) {
    if (pid_t owner = 0;
        RE2::FullMatch(group.filename().string(), kName, &owner) && kill(owner, 0) != 0 && errno == ESRCH) {
      rmdir(group.c_str());
    }
  }
}

}  // namespace

LimitViolation LimitViolation::OutOfMemory(const char* enforcer, int64_t limit_mb) {
  const std::string limit = absl::StrCat(limit_mb, " MB");
  return {absl::StrCat("the ", enforcer, " killed a process for lack of memory; the job's limit is ", limit),
          {FailureCause::kOutOfMemory, {limit}}};
}

ControlGroup::~ControlGroup() {
  for (const fs::path& directory : directories_) rmdir(directory.c_str());
}

std::vector<fs::path> ControlGroup::MemberFiles() const {
  std::vector<fs::path> files = directories_;
  for (fs::path& file : files) file /= "cgroup.procs";
  return files;
}

std::vector<LimitViolation> ControlGroup::TakeLimitViolations() {
  std::vector<LimitViolation> violations;
  for (Counter& counter : counters_) {
    int64_t count = 0;
    RE2::PartialMatch(ReadFile(counter.file).value_or(""), "(?m)^" + counter.name + " (\\d+)", &count);
    if (count > std::exchange(counter.seen, count)) violations.push_back(counter.violation);
  }
  return violations;
}

// The kernel's own record of the peak counts the page cache, which a build fills up to its limit.
void ControlGroup::SampleMemory(absl::Time now) {
  if (memory_statistics_.empty() || now < next_sample_) return;
  next_sample_ = now + kGroupSampleInterval;
  // What cgroup v2 calls "anon", v1 calls "rss".
  static const RE2 kUsed(R"((?m)^(?:anon|rss|shmem) (\d+)$)");
  const std::string statistics = ReadFile(memory_statistics_).value_or("");
  re2::StringPiece rest(statistics);
  int64_t total = 0;
  for (int64_t bytes = 0; RE2::FindAndConsume(&rest, kUsed, &bytes);) total += bytes;
  peak_memory_mb_ = std::max(peak_memory_mb_, total >> 20);
}

ControlGroups ControlGroups::Claim() {
  const fs::path unified = OwnGroup("");
  const auto claim = [&](const std::string& controller) {
    fs::path group = DelegateController(unified, controller) ? unified : OwnGroup(controller);
    RemoveOrphans(group);
    return group;
  };
  ControlGroups groups;
  groups.memory_ = claim("memory");
  groups.processes_ = claim("pids");
  return groups;
}

absl::StatusOr<std::unique_ptr<ControlGroup>> ControlGroups::Create(int64_t memory_mb, int64_t processes) const {
  std::unique_ptr<ControlGroup> group(new ControlGroup());
  const std::string name = absl::StrCat("wheelfarm-", getpid(), "-", RandomHex(4));
  for (const fs::path& parent : {memory_, processes_}) {
    if (parent.empty() || absl::c_linear_search(group->directories_, parent / name)) continue;
    if (mkdir((parent / name).c_str(), 0755) != 0)
      return SystemError(errno, "cannot make a control group in " + parent.string());
    group->directories_.push_back(parent / name);
  }
  if (const fs::path own = memory_ / name; limits_memory() && memory_mb > 0) {
    const bool unified = PathExists(own / "memory.max");
    group->memory_statistics_ = own / "memory.stat";
    RETURN_IF_ERROR(
        WriteControlFile(own / (unified ? "memory.max" : "memory.limit_in_bytes"), std::to_string(memory_mb << 20)));
    group->counters_.push_back({own / (unified ? "memory.events" : "memory.oom_control"), "oom_kill",
                                LimitViolation::OutOfMemory("kernel", memory_mb)});
  }
  if (const fs::path own = processes_ / name; limits_processes() && processes > 0) {
    RETURN_IF_ERROR(WriteControlFile(own / "pids.max", std::to_string(processes)));
    group->counters_.push_back({own / "pids.events",
                                "max",
                                {absl::StrCat("the sandbox reached its limit of ", processes, " processes and threads"),
                                 {FailureCause::kProcessLimit, {std::to_string(processes)}}}});
  }
  return group;
}

}  // namespace wheelfarm

#include "worker/sandbox/monitors.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <re2/re2.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <map>
#include <optional>
#include <vector>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/machine/probe.h"

namespace wheelfarm {
namespace {

constexpr absl::Duration kDiskPollInterval = absl::Milliseconds(250);
// Other processes may free as much as the directory takes, so the disk's free space is trusted only for this long.
constexpr absl::Duration kMaxMeasurementAge = absl::Minutes(1);
// The pause after a measurement is this many times its duration: as a rule, and when the limit may be near.
constexpr int kUsualPauseFactor = 100;
constexpr int kShortPauseFactor = 10;

constexpr absl::Duration kMemoryPollInterval = absl::Milliseconds(200);

// Returns an empty string if the process has gone.
std::string ReadProc(pid_t pid, const char* name) {
  const Fd file(open(absl::StrCat("/proc/", pid, "/", name).c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 4096> bytes{};
  return {bytes.data(), static_cast<std::size_t>(std::max<ssize_t>(0, read(file.get(), bytes.data(), bytes.size())))};
}

// Parents come before their children.
std::vector<pid_t> TreeOf(pid_t top) {
  std::multimap<pid_t, pid_t> children;
  for (const fs::path& entry : ListOrEmpty("/proc")) {
    pid_t pid = 0;
    if (!absl::SimpleAtoi(entry.filename().string(), &pid)) continue;
    const std::string stat = ReadProc(pid, "stat");
    // The program's name may hold anything, and ends at the last bracket. The state and the parent follow.
    const std::vector<std::string> fields = absl::StrSplit(stat.substr(stat.rfind(')') + 1), absl::MaxSplits(' ', 3));
    if (pid_t parent = 0; fields.size() > 2 && absl::SimpleAtoi(fields[2], &parent)) children.emplace(parent, pid);
  }
  std::vector<pid_t> tree = {top};
  for (std::size_t index = 0; index < tree.size(); ++index) {
    const auto [first, end] = children.equal_range(tree[index]);
    for (auto child = first; child != end; ++child) tree.push_back(child->second);
    children.erase(first, end);
  }
  return tree;
}

// Returns nothing if the text has no such lines.
std::optional<int64_t> SumOfKb(const std::string& text, const RE2& lines) {
  std::optional<int64_t> sum;
  re2::StringPiece rest(text);
  for (int64_t kb = 0; RE2::FindAndConsume(&rest, lines, &kb);) sum = sum.value_or(0) + kb;
  return sum;
}

// Pages of files do not count, since the kernel can drop them.
int64_t ResidentKb(pid_t pid) {
  static const RE2 kResident(R"(\nRss(?:Anon|Shmem):\s*(\d+))");
  return SumOfKb(ReadProc(pid, "status"), kResident).value_or(0);
}

// This counts a page that forked processes share only once, but is slow.
int64_t ProportionalKb(pid_t pid) {
  static const RE2 kProportional(R"(\nPss_(?:Anon|Shmem):\s*(\d+))");
  const std::optional<int64_t> kb = SumOfKb(ReadProc(pid, "smaps_rollup"), kProportional);
  return kb ? *kb : ResidentKb(pid);
}

// The sandbox's /dev, with /dev/shm, is kept in memory.
int64_t DevKb(pid_t pid) {
  struct statvfs space {};
  if (statvfs(absl::StrCat("/proc/", pid, "/root/dev").c_str(), &space) != 0) return 0;
  return static_cast<int64_t>((space.f_blocks - space.f_bfree) * space.f_frsize >> 10);
}

}  // namespace

MemoryMonitor::MemoryMonitor(pid_t top, int64_t max_mb)
    : top_(top), max_mb_(max_mb), watcher_([this] {
        while (!shutdown_.Wait(kMemoryPollInterval)) Enforce();
      }) {}

MemoryMonitor::~MemoryMonitor() {
  shutdown_.Cancel();
  watcher_.join();
}

void MemoryMonitor::Enforce() {
  constexpr std::size_t kOwnProcesses = 2;  // Bubblewrap and the step runner.
  const std::vector<pid_t> tree = TreeOf(top_);
  if (tree.size() <= kOwnProcesses) return;
  const int64_t files_kb = DevKb(tree[kOwnProcesses]);
  std::pair<int64_t, pid_t> largest;
  const auto total_kb_by = [&](int64_t (*measure)(pid_t)) {
    int64_t total_kb = files_kb;
    largest = {};
    for (std::size_t index = kOwnProcesses; index < tree.size(); ++index) {
      const int64_t kb = measure(tree[index]);
      total_kb += kb;
      largest = std::max(largest, {kb, tree[index]});
    }
    return total_kb;
  };
  // The slow measure is taken only if the quick one is over the limit, or well over its own record.
  const int64_t resident_kb = total_kb_by(ResidentKb);
  if (resident_kb <= max_mb_ << 10 && resident_kb <= peak_resident_kb_ + peak_resident_kb_ / 50) return;
  peak_resident_kb_ = std::max(peak_resident_kb_, resident_kb);
  const int64_t used_kb = total_kb_by(ProportionalKb);
  peak_kb_ = std::max<int64_t>(peak_kb_, used_kb);
  if (used_kb <= max_mb_ << 10) return;
  has_killed_ = true;
  kill(largest.second, SIGKILL);
}

DiskMonitor::DiskMonitor(fs::path directory, int64_t max_mb)
    : directory_(std::move(directory)), max_mb_(max_mb), watcher_([this] { Watch(); }) {}

DiskMonitor::~DiskMonitor() {
  shutdown_.Cancel();
  watcher_.join();
}

void DiskMonitor::Watch() {
  int64_t used_mb = 0;
  int64_t free_then_mb = FreeDiskMb(directory_);
  absl::Time measured = SteadyNow();
  absl::Duration cost;
  while (!is_over_ && !shutdown_.Wait(kDiskPollInterval)) {
    const absl::Time now = SteadyNow();
    const int64_t free_mb = FreeDiskMb(directory_);
    const bool may_be_over = used_mb + free_then_mb - free_mb > max_mb_;
    if (now - measured <
        (may_be_over ? kShortPauseFactor * cost : std::max(kMaxMeasurementAge, kUsualPauseFactor * cost)))
      continue;
    used_mb = DiskUsage(directory_) >> 20;
    free_then_mb = free_mb;
    measured = SteadyNow();
    cost = measured - now;
    is_over_ = used_mb > max_mb_;
  }
}

}  // namespace wheelfarm

#include "worker/build/action_times.h"

#include <absl/algorithm/container.h>
#include <absl/container/flat_hash_map.h>
#include <absl/hash/hash.h>
#include <absl/strings/escaping.h>
#include <absl/strings/strip.h>

#include <map>
#include <string>
#include <vector>

#include "common/base/status.h"
#include "common/base/text.h"
#include "worker/build/trace_events.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kSlowestActionsKept = 5;
constexpr std::size_t kCriticalActionsKept = 3;
constexpr std::size_t kActionDescriptionBytes = 200;
// These keep the memory under about 30 MB. TensorFlow has some 40,000 actions.
constexpr std::size_t kMaxTracedActions = 250'000;
constexpr std::size_t kMaxTracedThreads = 10'000;
constexpr std::size_t kMaxPartsOfAction = 32;
constexpr int kMaxCriticalPathLength = 100'000;

// Keeps the longest few of the actions that it is offered.
class LongestActions {
 public:
  struct Entry {
    std::string name;
    int64_t start_us;
    int64_t duration_us;
  };

  explicit LongestActions(std::size_t count) : count_(count) {}

  void Offer(absl::string_view name, int64_t start_us, int64_t duration_us) {
    const auto place = absl::c_find_if(entries_, [&](const Entry& entry) { return entry.duration_us < duration_us; });
    if (duration_us < 1000 || (place == entries_.end() && entries_.size() == count_)) return;
    entries_.insert(place, {std::string(name), start_us, duration_us});
    if (entries_.size() > count_) entries_.pop_back();
  }

  // The longest comes first.
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  const std::size_t count_;
  std::vector<Entry> entries_;
};

v1::BuildProfile::Action ProfiledAction(const LongestActions::Entry& entry) {
  // The escapes that Bazel writes mean the same in C as in JSON.
  std::string name;
  if (!absl::CUnescape(entry.name, &name)) name = entry.name;
  v1::BuildProfile::Action action;
  action.set_description(PrintableLine(name, kActionDescriptionBytes));
  action.set_duration_ms(entry.duration_us / 1000);
  return action;
}

// Bazel logs an event when it ends. So an action follows its parts, which are on its thread, and the critical path
// follows all the actions.
class ActionTimer {
 public:
  void Add(const TraceEvent& event) {
    if (event.category == "action processing") {
      AddAction(event);
    } else if (event.category == "critical path component") {
      AddToCriticalPath(event);
    } else if (event.category == "action resource lock") {
      AddPart(Part::kWaitForCore, event);
    } else if (event.category == "remote action execution") {
      AddPart(Part::kRemoteCall, event);
    } else if (event.category == "Local execution process wall time" ||
               event.category == "Remote execution process wall time") {
      // Before Bazel 7, a local process has the remote category too. A remote one is known by its name.
      times_remote_processes_ = times_remote_processes_ || event.name == "execute";
      AddPart(Part::kProcess, event);
    }
  }

  void WriteTo(v1::BuildProfile& profile) const {
    int64_t path_us = critical_path_us_;
    std::vector<LongestActions::Entry> critical = critical_.entries();
    // Bazel chooses its chain with the waits included. Without them, one action may outlast the whole chain.
    if (path_us > 0 && !slowest_.entries().empty() && slowest_.entries().front().duration_us > path_us) {
      critical = {slowest_.entries().front()};
      path_us = critical.front().duration_us;
    }
    profile.set_critical_path_ms(path_us / 1000);
    absl::c_sort(critical, [](const auto& a, const auto& b) { return a.start_us < b.start_us; });
    for (const LongestActions::Entry& entry : critical) *profile.add_critical_path() = ProfiledAction(entry);
    for (const LongestActions::Entry& entry : slowest_.entries())
      *profile.add_slowest_actions() = ProfiledAction(entry);
  }

 private:
  struct Part {
    enum Kind { kProcess, kWaitForCore, kRemoteCall };
    Kind kind;
    int64_t start_us;
    int64_t duration_us;
  };

  void AddPart(Part::Kind kind, const TraceEvent& event) {
    if (parts_by_thread_.size() >= kMaxTracedThreads && !parts_by_thread_.contains(event.thread)) return;
    std::vector<Part>& parts = parts_by_thread_[event.thread];
    if (parts.size() < kMaxPartsOfAction) parts.push_back({kind, event.start_us, event.duration_us});
  }

  int64_t OwnTimeUs(const TraceEvent& action, const std::vector<Part>& parts) const {
    const auto total_us = [&](Part::Kind kind) {
      int64_t sum = 0;
      for (const Part& part : parts)
        sum += part.kind == kind && part.start_us >= action.start_us ? part.duration_us : 0;
      return sum;
    };
    if (const int64_t process_us = total_us(Part::kProcess); process_us > 0) return process_us;
    // Bazel 4 does not time a remote process, so the call has to stand for it, with its time in the queue.
    const int64_t remote_us = total_us(Part::kRemoteCall);
    if (remote_us > 0 && !times_remote_processes_) return remote_us;
    // Either the action ran no process, or that was too short for Bazel to log.
    return action.duration_us - total_us(Part::kWaitForCore) - remote_us;
  }

  void AddAction(const TraceEvent& event) {
    std::vector<Part> parts;
    if (auto found = parts_by_thread_.extract(event.thread)) parts = std::move(found.mapped());
    const int64_t own_us = std::clamp<int64_t>(OwnTimeUs(event, parts), 0, event.duration_us);
    slowest_.Offer(event.name, event.start_us, own_us);
    if (own_times_us_.size() < kMaxTracedActions) own_times_us_[{HashOf(event.name), event.start_us}] = own_us;
  }

  // Bazel's own figure includes the waits, which more workers would remove.
  void AddToCriticalPath(const TraceEvent& event) {
    if (critical_path_length_ == kMaxCriticalPathLength) return;
    ++critical_path_length_;
    absl::string_view name = event.name;
    if (absl::ConsumePrefix(&name, "action '")) absl::ConsumeSuffix(&name, "'");
    int64_t own_us = event.duration_us;
    // Actions may share a description, so this takes the last one that started before the component ended.
    const std::size_t hash = HashOf(name);
    if (auto found = own_times_us_.lower_bound({hash, event.start_us + event.duration_us});
        found != own_times_us_.begin() && (--found)->first.first == hash) {
      own_us = std::min(own_us, found->second);
    }
    critical_path_us_ += own_us;
    critical_.Offer(name, event.start_us, own_us);
  }

  static std::size_t HashOf(absl::string_view name) { return absl::Hash<absl::string_view>()(name); }

  absl::flat_hash_map<int64_t, std::vector<Part>> parts_by_thread_;
  // The key is the hash of an action's description, and its start.
  std::map<std::pair<std::size_t, int64_t>, int64_t> own_times_us_;
  bool times_remote_processes_ = false;
  LongestActions slowest_{kSlowestActionsKept};
  LongestActions critical_{kCriticalActionsKept};
  int critical_path_length_ = 0;
  int64_t critical_path_us_ = 0;
};

}  // namespace

absl::Status ReadActionTimes(const fs::path& trace, v1::BuildProfile& profile) {
  ActionTimer timer;
  RETURN_IF_ERROR(VisitTraceEvents(trace, [&](const TraceEvent& event) { timer.Add(event); }));
  timer.WriteTo(profile);
  return absl::OkStatus();
}

}  // namespace wheelfarm

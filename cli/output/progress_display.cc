#include "cli/output/progress_display.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "common/base/clock.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/format/format.h"

namespace wheelfarm {
namespace {

constexpr int kBarWidth = 30;
constexpr const char* kClearLine = "\r\x1b[K";

// Compiling is nearly all of a real build's time, so it gets nearly all of the bar.
int PercentDone(const v1::Progress& progress) {
  const std::string& step = progress.step();
  if (step == "build" && progress.actions_total() > 0) {
    return 5 + static_cast<int>(85 * std::clamp<int64_t>(progress.actions_done(), 0, progress.actions_total()) /
                                progress.actions_total());
  }
  for (const auto& [name, percent] : {std::pair{"source", 1},
                                      {"patch", 1},
                                      {"python", 2},
                                      {"configure", 2},
                                      {"fetch", 3},
                                      {"build", 5},
                                      {"package", 90},
                                      {"upload", 92},
                                      {"verify", 95}}) {
    if (step == name) return percent;
  }
  return 0;
}

std::string FormatBar(int percent, absl::string_view activity) {
  return absl::StrFormat("[%-*s] %3d%%  %s", kBarWidth, std::string(kBarWidth * percent / 100, '#'), percent, activity);
}

std::size_t TerminalColumns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

ProgressDisplay::ProgressDisplay()
    : is_terminal_(isatty(STDERR_FILENO) != 0 && GetEnv("TERM") != "dumb"), start_(SteadyNow()) {
  ticker_ = std::thread([this] {
    while (is_terminal_ && !done_.Wait(absl::Seconds(1))) {
      const MutexLock lock(mutex_);
      DrawBar();
    }
  });
}

ProgressDisplay::~ProgressDisplay() {
  done_.Cancel();
  ticker_.join();
  if (is_terminal_) std::cerr << kClearLine;
}

void ProgressDisplay::Show(const v1::Job& job) {
  const MutexLock lock(mutex_);
  if (job.has_end_time()) return;
  for (; attempts_reported_ < job.attempts_size() && job.attempts(attempts_reported_).has_end_time();
       ++attempts_reported_) {
    const v1::Attempt& ended = job.attempts(attempts_reported_);
    PrintLine(absl::StrCat(
        "attempt ", ended.number(), " on ", ended.worker_name(), " ended: ",
        ended.has_diagnosis() && ended.state() == v1::Attempt::FAILED ? ended.diagnosis().summary() : ended.failure()));
  }
  if (job.state() != v1::Job::RUNNING || job.attempts().empty()) {
    bar_ = FormatBar(0, "waiting" + FormatTimeLeft(job));
    // The key leaves the estimate out, so that the line is not printed again each time that the estimate moves.
    const std::string wait = absl::StrCat(job.waiting_reason(), job.queue_position());
    if (std::exchange(last_wait_, wait) != wait) PrintLine("waiting: " + FormatWait(job));
  } else {
    const v1::Attempt& attempt = *job.attempts().rbegin();
    const int percent = PercentDone(attempt.progress());
    bar_ = FormatBar(percent, PrintableLine(FormatActivity(attempt)) + FormatTimeLeft(job));
    last_wait_.clear();
    const std::string milestone = absl::StrCat(attempt.number(), attempt.progress().step(), percent / 10);
    if (!is_terminal_ && std::exchange(last_line_, milestone) != milestone) std::cerr << bar_ << '\n';
  }
  DrawBar();
}

void ProgressDisplay::DrawBar() const {
  if (!is_terminal_ || bar_.empty()) return;
  const std::string line = absl::StrCat(bar_, "  ", FormatShortDuration(absl::ToInt64Seconds(SteadyNow() - start_)));
  std::cerr << kClearLine + line.substr(0, TerminalColumns() - 1);  // A line that wraps cannot be redrawn.
}

void ProgressDisplay::PrintLine(const std::string& line) {
  if (std::exchange(last_line_, line) != line)
    std::cerr << (is_terminal_ ? kClearLine : "") << PrintableLine(line) << '\n';
}

}  // namespace wheelfarm

#include "cli/progress_display.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "cli/render.h"
#include "common/base/clock.h"
#include "common/base/process.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

constexpr int kBarWidth = 30;
constexpr const char* kClearLine = "\r\x1b[K";

// Compiling is nearly all of a real build's time, so it gets nearly all of the bar.
int Percent(const v1::Progress& progress) {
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

std::string Bar(int percent, absl::string_view activity) {
  return absl::StrFormat("[%-*s] %3d%%  %s", kBarWidth, std::string(kBarWidth * percent / 100, '#'), percent, activity);
}

std::size_t TerminalColumns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

ProgressDisplay::ProgressDisplay()
    : terminal_(isatty(STDERR_FILENO) != 0 && GetEnv("TERM") != "dumb"), start_(SteadyNow()) {
  ticker_ = std::thread([this] {
    while (terminal_ && !done_.Wait(absl::Seconds(1))) {
      const std::lock_guard lock(mutex_);
      Draw();
    }
  });
}

ProgressDisplay::~ProgressDisplay() {
  done_.Cancel();
  ticker_.join();
  if (terminal_) std::cerr << kClearLine;
}

void ProgressDisplay::Show(const v1::Job& job) {
  const std::lock_guard lock(mutex_);
  if (job.has_end_time()) return;
  for (; attempts_explained_ < job.attempts_size() && job.attempts(attempts_explained_).has_end_time();
       ++attempts_explained_) {
    const v1::Attempt& ended = job.attempts(attempts_explained_);
    Say(absl::StrCat(
        "attempt ", ended.number(), " on ", ended.worker_name(), " ended: ",
        ended.has_diagnosis() && ended.state() == v1::Attempt::FAILED ? ended.diagnosis().summary() : ended.failure()));
  }
  if (job.state() != v1::Job::RUNNING || job.attempts().empty()) {
    bar_ = Bar(0, "waiting" + FormatTimeLeft(job));
    // Not each time that the estimate moves.
    const std::string wait = absl::StrCat(job.waiting_reason(), job.queue_position());
    if (std::exchange(last_wait_, wait) != wait) Say("waiting: " + FormatWait(job));
  } else {
    const v1::Attempt& attempt = *job.attempts().rbegin();
    const int percent = Percent(attempt.progress());
    bar_ = Bar(percent, PrintableLine(FormatActivity(attempt)) + FormatTimeLeft(job));
    last_wait_.clear();
    const std::string milestone = absl::StrCat(attempt.number(), attempt.progress().step(), percent / 10);
    if (!terminal_ && std::exchange(last_said_, milestone) != milestone) std::cerr << bar_ << '\n';
  }
  Draw();
}

void ProgressDisplay::Draw() const {
  if (!terminal_ || bar_.empty()) return;
  const std::string line = absl::StrCat(bar_, "  ", FormatShortDuration(absl::ToInt64Seconds(SteadyNow() - start_)));
  std::cerr << kClearLine + line.substr(0, TerminalColumns() - 1);  // A line that wraps cannot be redrawn.
}

void ProgressDisplay::Say(const std::string& line) {
  if (std::exchange(last_said_, line) != line)
    std::cerr << (terminal_ ? kClearLine : "") << PrintableLine(line) << '\n';
}

}  // namespace wheelfarm

#include "cli/login/prompt.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <termios.h>
#include <unistd.h>

#include <iostream>

#include "common/base/process.h"
#include "common/base/text.h"

namespace wheelfarm {

bool IsInputATerminal() { return isatty(STDIN_FILENO) != 0; }

absl::StatusOr<std::string> Prompt(const std::string& question, bool is_secret, const CancellationToken& stop) {
  constexpr std::size_t kMaxAnswerBytes = 4096;
  termios shown{};
  const bool hides = is_secret && tcgetattr(STDIN_FILENO, &shown) == 0;
  termios hidden = shown;
  hidden.c_lflag = (shown.c_lflag & ~ECHO) | ECHONL;
  if (hides) tcsetattr(STDIN_FILENO, TCSANOW, &hidden);
  const absl::Cleanup restore = [&] {
    if (hides) tcsetattr(STDIN_FILENO, TCSANOW, &shown);
  };
  if (IsInputATerminal()) std::cerr << question << std::flush;

  const Fd input(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
  std::string answer;
  while (input.valid() && answer.size() < kMaxAnswerBytes) {
    if (stop.cancelled()) return absl::CancelledError("interrupted");
    if (!WaitReadable(input, absl::Milliseconds(100))) continue;
    const std::string piece = ReadSome(input);
    answer += piece;
    if (piece.empty() || IsInputATerminal()) break;
  }
  return DecodeTextFile(answer);
}

}  // namespace wheelfarm

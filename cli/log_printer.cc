#include "cli/log_printer.h"

#include <absl/strings/strip.h>
#include <re2/re2.h>
#include <unistd.h>

#include <iostream>

#include "cli/render.h"
#include "common/base/text.h"
#include "wheelfarm/v1/command.pb.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxLine = 1 << 20;

}  // namespace

LogPrinter::LogPrinter(bool json) : json_(json), exact_(!json && isatty(STDOUT_FILENO) == 0) {}

absl::Status LogPrinter::Print(const v1::LogChunk& chunk) {
  if (attempt_number_ != 0 && attempt_number_ != chunk.attempt_number()) {
    EndLine(/*even_if_empty=*/false);
    std::cerr << "attempt " << chunk.attempt_number() << " begins\n";
  }
  attempt_number_ = chunk.attempt_number();
  if (exact_) {
    std::cout << chunk.data();
  } else {
    for (const char c : chunk.data()) {
      if (c != '\n') line_ += c;
      if (c == '\n' || line_.size() >= kMaxLine) EndLine(/*even_if_empty=*/true);
    }
  }
  return std::cout.flush() ? absl::OkStatus() : absl::CancelledError("cannot write the output");
}

void LogPrinter::EndLine(bool even_if_empty) {
  static const RE2 kColour(R"(\x1b\[[0-9;]*[mK])", RE2::Latin1);
  if (line_.empty() && !even_if_empty) return;
  RE2::GlobalReplace(&line_, kColour, "");
  v1::LogLine line;
  line.set_attempt_number(attempt_number_);
  line.set_text(PrintableLine(absl::StripSuffix(line_, "\r"), kMaxLine));
  std::cout << (json_ ? Json(line, /*indented=*/false) : line.text() + "\n");
  line_.clear();
}

}  // namespace wheelfarm

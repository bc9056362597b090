#include "cli/output/log_printer.h"

#include <absl/strings/strip.h>
#include <re2/re2.h>

#include <iostream>

#include "common/base/json.h"
#include "common/base/text.h"
#include "wheelfarm/v1/command.pb.h"

namespace wheelfarm {

constexpr std::size_t kMaxLogLineBytes = 1 << 20;

absl::Status LogPrinter::Print(const v1::LogChunk& chunk) {
  if (attempt_number_ != 0 && attempt_number_ != chunk.attempt_number()) {
    FlushPartialLine();
    std::cerr << "attempt " << chunk.attempt_number() << " begins\n";
  }
  attempt_number_ = chunk.attempt_number();
  if (format_ == Format::kRaw) {
    out_ << chunk.data();
  } else {
    for (const char c : chunk.data()) {
      if (c != '\n') line_ += c;
      if (c == '\n' || line_.size() >= kMaxLogLineBytes) FlushLine();
    }
  }
  return out_.flush() ? absl::OkStatus() : absl::CancelledError("cannot write the output");
}

void LogPrinter::FlushLine() {
  static const RE2 kColour(R"(\x1b\[[0-9;]*[mK])", RE2::Latin1);
  RE2::GlobalReplace(&line_, kColour, "");
  v1::LogLine line;
  line.set_attempt_number(attempt_number_);
  line.set_text(PrintableLine(absl::StripSuffix(line_, "\r"), kMaxLogLineBytes));
  out_ << (format_ == Format::kJson ? Json(line, /*indented=*/false) : line.text() + "\n");
  line_.clear();
}

void LogPrinter::FlushPartialLine() {
  if (!line_.empty()) FlushLine();
}

}  // namespace wheelfarm

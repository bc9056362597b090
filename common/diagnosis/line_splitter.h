// Turns the bytes of a log into the lines that a person would have seen on a terminal.
#pragma once

#include <absl/strings/string_view.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>

namespace wheelfarm {

struct LogLine {
  // Lines are numbered from 1 by line feeds only, as in `grep -n`. Text that overwrote other text shares its number.
  int64_t number;
  // The text is never blank, and has no colour codes, control characters or surrounding space. It may be invalid UTF-8.
  absl::string_view text;
  // This is a later window of a long line.
  bool continued;
};

// Splits a log in constant memory. It gives the same lines however the log was cut into chunks.
class LineSplitter {
 public:
  // A longer line is passed on in windows that overlap, so that no message is lost at a boundary.
  static constexpr std::size_t kWindowBytes = 32 << 10;
  static constexpr std::size_t kOverlapBytes = 2 << 10;

  explicit LineSplitter(std::function<void(const LogLine&)> sink) : sink_(std::move(sink)) {}

  // The log may be UTF-8, or UTF-16 with a byte order mark.
  void Read(absl::string_view piece);
  // Passes on the last line if it has no line break.
  void Finish();

 private:
  enum class Encoding { kNotYetKnown, kUtf8, kUtf16Little, kUtf16Big };

  void ChooseEncoding();
  void DecodeUtf16(absl::string_view bytes);
  void Split(absl::string_view text);
  void Append(absl::string_view text);
  void EndLine();
  void EmitWindow();
  void Emit(absl::string_view text);

  std::function<void(const LogLine&)> sink_;
  Encoding encoding_ = Encoding::kNotYetKnown;
  std::string undecoded_;  // The log's first bytes, or half of a UTF-16 unit.
  std::string window_;
  std::string cleaned_;
  int64_t number_ = 1;
  bool continued_ = false;
};

}  // namespace wheelfarm

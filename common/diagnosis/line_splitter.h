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
  // From 1, counting line feeds only, as `grep -n` does. Text that overwrote other text shares its number.
  int64_t number;
  // Never blank; without colour codes, control characters or space at its ends. It need not be valid UTF-8.
  absl::string_view text;
  // Whether this is a later window of a long line.
  bool continued;
};

// Works in constant memory, and gives the same lines wherever the pieces were cut.
class LineSplitter {
 public:
  // A longer line comes in windows that overlap, so that no message is lost at a seam.
  static constexpr std::size_t kWindowBytes = 32 << 10;
  static constexpr std::size_t kOverlapBytes = 2 << 10;

  explicit LineSplitter(std::function<void(const LogLine&)> sink) : sink_(std::move(sink)) {}

  // UTF-8, or UTF-16 with a byte order mark.
  void Read(absl::string_view piece);
  // Passes on a last line that has no line end.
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

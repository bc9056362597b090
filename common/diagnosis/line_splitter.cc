#include "common/diagnosis/line_splitter.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <cstring>

namespace wheelfarm {
namespace {

constexpr absl::string_view kUtf8Mark = "\xef\xbb\xbf";
constexpr char kEscape = '\x1b';

bool IsControl(char c) { return static_cast<unsigned char>(c) < ' ' && c != '\t'; }

// This tests eight bytes at a time, since most lines need no cleaning. Subtracting a space borrows only from a byte
// that is below a space.
bool HasLowByte(absl::string_view text) {
  constexpr uint64_t kEachByte = 0x0101010101010101;
  uint64_t borrows = 0;
  for (uint64_t word = 0; text.size() >= sizeof word; text.remove_prefix(sizeof word)) {
    std::memcpy(&word, text.data(), sizeof word);
    borrows |= (word - kEachByte * ' ') & ~word;
  }
  return (borrows & kEachByte * 0x80) != 0 || std::any_of(text.begin(), text.end(), IsControl);
}

std::size_t PlainLength(absl::string_view text) {
  return std::find_if(text.begin(), text.end(), [](char c) { return IsControl(c); }) - text.begin();
}

// Returns the length of the control character, or of the whole escape sequence, that `text` starts with.
std::size_t ControlLength(absl::string_view text) {
  if (text.size() < 2 || text.front() != kEscape) return 1;
  if (text[1] == ']') {  // A link or a title, ended by a bell or by another escape.
    const std::size_t end = 2 + PlainLength(text.substr(2));
    return end < text.size() ? end : 2;
  }
  const bool has_parameters = text[1] == '[';
  std::size_t end = has_parameters ? 2 : 1;
  while (end < text.size() && text[end] >= ' ' && text[end] < (has_parameters ? '@' : '0')) ++end;
  return std::min(end + 1, text.size());
}

// Returns whether the sequence moves the cursor up or back, so that what follows replaces what came before.
bool StartsOver(absl::string_view sequence) {
  return absl::StartsWith(sequence, "\x1b[") && absl::StrContains("AFGH", sequence.back());
}

void AppendUtf8(unsigned unit, std::string& text) {
  if (unit < 0x80) {
    text += static_cast<char>(unit);
  } else if (unit < 0x800) {
    text += {static_cast<char>(0xc0 | unit >> 6), static_cast<char>(0x80 | (unit & 0x3f))};
  } else if (unit >= 0xd800 && unit < 0xe000) {
    text += '?';  // Half of a pair; no diagnostic needs such characters.
  } else {
    text += {static_cast<char>(0xe0 | unit >> 12), static_cast<char>(0x80 | (unit >> 6 & 0x3f)),
             static_cast<char>(0x80 | (unit & 0x3f))};
  }
}

}  // namespace

void LineSplitter::Read(absl::string_view piece) {
  while (encoding_ == Encoding::kNotYetKnown && !piece.empty()) {
    undecoded_ += piece.front();
    piece.remove_prefix(1);
    ChooseEncoding();
  }
  if (encoding_ == Encoding::kUtf8) {
    Split(piece);
  } else {
    for (std::size_t at = 0; at < piece.size(); at += kWindowBytes) DecodeUtf16(piece.substr(at, kWindowBytes));
  }
}

void LineSplitter::Finish() {
  if (encoding_ == Encoding::kNotYetKnown) Split(undecoded_);
  undecoded_.clear();
  EndLine();
}

void LineSplitter::ChooseEncoding() {
  if (undecoded_ == "\xff\xfe") {
    encoding_ = Encoding::kUtf16Little;
  } else if (undecoded_ == "\xfe\xff") {
    encoding_ = Encoding::kUtf16Big;
  } else if (undecoded_.size() == kUtf8Mark.size()) {
    encoding_ = Encoding::kUtf8;
    if (undecoded_ != kUtf8Mark) Split(undecoded_);
  } else {
    return;
  }
  undecoded_.clear();
}

void LineSplitter::DecodeUtf16(absl::string_view bytes) {
  undecoded_.append(bytes.data(), bytes.size());
  const std::size_t high = encoding_ == Encoding::kUtf16Little ? 1 : 0;
  const auto byte = [&](std::size_t at) -> unsigned { return static_cast<unsigned char>(undecoded_[at]); };
  std::string text;
  std::size_t at = 0;
  for (; at + 1 < undecoded_.size(); at += 2) AppendUtf8(byte(at + high) << 8 | byte(at + 1 - high), text);
  undecoded_.erase(0, at);
  Split(text);
}

void LineSplitter::Split(absl::string_view text) {
  while (!text.empty()) {
    const std::size_t feed = text.find('\n');
    absl::string_view line = text.substr(0, feed);
    for (std::size_t end = line.find('\r'); end != absl::string_view::npos; end = line.find('\r')) {
      Append(line.substr(0, end));
      EndLine();
      line.remove_prefix(end + 1);
    }
    Append(line);
    if (feed == absl::string_view::npos) return;
    EndLine();
    ++number_;
    text.remove_prefix(feed + 1);
  }
}

void LineSplitter::Append(absl::string_view text) {
  while (!text.empty()) {
    if (window_.size() == kWindowBytes) {
      EmitWindow();
      window_.erase(0, kWindowBytes - kOverlapBytes);
    }
    const std::size_t count = std::min(text.size(), kWindowBytes - window_.size());
    window_.append(text.data(), count);
    text.remove_prefix(count);
  }
}

void LineSplitter::EndLine() {
  EmitWindow();
  window_.clear();
  continued_ = false;
}

void LineSplitter::EmitWindow() {
  absl::string_view rest = window_;
  if (!HasLowByte(rest)) return Emit(rest);
  cleaned_.clear();
  while (true) {
    const std::size_t plain = PlainLength(rest);
    cleaned_.append(rest.data(), plain);
    rest.remove_prefix(plain);
    if (rest.empty()) break;
    const absl::string_view control = rest.substr(0, ControlLength(rest));
    rest.remove_prefix(control.size());
    if (!StartsOver(control)) continue;
    Emit(cleaned_);
    cleaned_.clear();
    continued_ = false;
  }
  Emit(cleaned_);
}

void LineSplitter::Emit(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (text.empty()) return;
  sink_({.number = number_, .text = text, .continued = continued_});
  continued_ = true;
}

}  // namespace wheelfarm

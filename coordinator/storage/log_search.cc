#include "coordinator/storage/log_search.h"

#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <re2/re2.h>

#include <algorithm>
#include <cstring>

#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

constexpr int kMaxMatches = 200;
constexpr std::size_t kMaxText = 200;
constexpr std::size_t kShownAround = 150;
// A longer line is searched in parts.
constexpr std::size_t kMaxLine = 1 << 20;

std::string Around(absl::string_view line, std::size_t match, std::size_t size) {
  const std::size_t start = match - std::min(match, kShownAround);
  return (start > 0 ? "..." : "") + PrintableLine(line.substr(start, match - start + size + kShownAround));
}

class Search {
 public:
  Search(absl::string_view text, int64_t from) : wanted_(absl::AsciiStrToLower(text)), from_(from) {}

  bool is_done() const { return found_.next_offset() != 0; }
  v1::LogMatches Finish() { return std::move(found_); }

  // `lines` starts at that offset of the log.
  void Scan(absl::string_view lines, int64_t offset) {
    static const RE2 kColour(R"(\x1b\[[0-9;?]*[A-Za-z])", RE2::Latin1);
    // A line with colours is searched as it is shown.
    for (std::size_t escape = lines.find('\x1b'); escape < lines.size(); escape = lines.find('\x1b')) {
      const std::size_t start = lines.rfind('\n', escape) + 1;
      const std::size_t end = std::min(lines.find('\n', escape), lines.size());
      ScanPlain(lines.substr(0, start), offset);
      std::string shown(lines.substr(start, end - start));
      RE2::GlobalReplace(&shown, kColour, "");
      ScanPlain(shown, offset + static_cast<int64_t>(start));
      lines.remove_prefix(end);
      offset += static_cast<int64_t>(end);
    }
    ScanPlain(lines, offset);
  }

 private:
  void ScanPlain(absl::string_view lines, int64_t offset) {
    const std::string lower = absl::AsciiStrToLower(lines);
    std::size_t counted = 0;
    for (auto at = static_cast<std::size_t>(std::max<int64_t>(0, from_ - offset)); at < lower.size() && !is_done();) {
      const void* hit = memmem(lower.data() + at, lower.size() - at, wanted_.data(), wanted_.size());
      if (hit == nullptr) break;
      const std::size_t match = static_cast<const char*>(hit) - lower.data();
      const std::size_t start = lower.rfind('\n', match) + 1;
      const std::size_t end = std::min(lower.find('\n', match), lower.size());
      CountLines(lines.substr(counted, start - counted));
      counted = start;
      Add(offset + static_cast<int64_t>(start),
          Around(lines.substr(start, end - start), match - start, wanted_.size()));
      at = end + 1;
    }
    CountLines(lines.substr(counted));
  }

  void CountLines(absl::string_view text) {
    for (std::size_t at = text.find('\n'); at < text.size(); at = text.find('\n', at + 1)) ++number_;
  }

  void Add(int64_t offset, const std::string& text) {
    if (!found_.lines().empty() && found_.lines().rbegin()->number() == number_) return;
    if (found_.lines_size() == kMaxMatches) return found_.set_next_offset(offset);
    v1::LogMatches::Line& line = *found_.add_lines();
    line.set_number(number_);
    line.set_offset(offset);
    line.set_text(text);
  }

  const std::string wanted_;
  const int64_t from_;
  int64_t number_ = 1;
  v1::LogMatches found_;
};

}  // namespace

absl::StatusOr<v1::LogMatches> SearchLog(LogReader& log, absl::string_view text, int64_t offset,
                                         absl::FunctionRef<absl::Status()> go_on) {
  if (text.empty() || text.size() > kMaxText || absl::StrContains(text, '\n'))
    return absl::InvalidArgumentError("give a text of 1 to 200 bytes on one line to search for");
  Search search(text, offset);
  std::string held;
  for (int64_t held_offset = 0; !search.is_done();) {
    RETURN_IF_ERROR(go_on());
    ASSIGN_OR_RETURN(const std::string piece, log.Next());
    held += piece;
    std::size_t whole = piece.empty() ? held.size() : held.rfind('\n') + 1;
    const bool is_cut = whole == 0 && held.size() > kMaxLine;
    search.Scan(absl::string_view(held).substr(0, is_cut ? held.size() : whole), held_offset);
    if (piece.empty()) break;
    if (is_cut) whole = held.size() - text.size();  // A match may lie across the cut.
    held.erase(0, whole);
    held_offset += static_cast<int64_t>(whole);
  }
  return search.Finish();
}

absl::StatusOr<v1::LogMatches::Line> FindLine(LogReader& log, int64_t number, int64_t offset,
                                              absl::FunctionRef<absl::Status()> go_on) {
  v1::LogMatches::Line line;
  line.set_number(1);
  for (int64_t read = 0; read < offset;) {
    RETURN_IF_ERROR(go_on());
    ASSIGN_OR_RETURN(const std::string piece, log.Next());
    if (piece.empty()) break;
    for (auto at = absl::c_find(piece, '\n'); at != piece.end(); at = std::find(at + 1, piece.end(), '\n')) {
      const int64_t start = read + (at - piece.begin()) + 1;
      if (line.number() >= number || start > offset) return line;
      line.set_number(line.number() + 1);
      line.set_offset(start);
    }
    read += std::ssize(piece);
  }
  return line;
}

}  // namespace wheelfarm

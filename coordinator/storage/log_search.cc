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
constexpr std::size_t kMaxNeedleBytes = 200;
constexpr std::size_t kExcerptContextBytes = 150;
// A longer line is searched in parts.
constexpr std::size_t kMaxLineBytes = 1 << 20;

std::string Excerpt(absl::string_view line, std::size_t match, std::size_t size) {
  const std::size_t start = match - std::min(match, kExcerptContextBytes);
  return (start > 0 ? "..." : "") + PrintableLine(line.substr(start, match - start + size + kExcerptContextBytes));
}

class LogSearch {
 public:
  LogSearch(absl::string_view text, int64_t from) : needle_(absl::AsciiStrToLower(text)), from_(from) {}

  bool is_done() const { return matches_.next_offset() != 0; }
  v1::LogMatches Finish() { return std::move(matches_); }

  // Searches the next part of the log, which starts at `offset`.
  void Scan(absl::string_view lines, int64_t offset) {
    static const RE2 kColour(R"(\x1b\[[0-9;?]*[A-Za-z])", RE2::Latin1);
    // A line with colour codes is searched without them, as a user sees it.
    for (std::size_t escape = lines.find('\x1b'); escape < lines.size(); escape = lines.find('\x1b')) {
      const std::size_t start = lines.rfind('\n', escape) + 1;
      const std::size_t end = std::min(lines.find('\n', escape), lines.size());
      ScanPlain(lines.substr(0, start), offset);
      std::string plain(lines.substr(start, end - start));
      RE2::GlobalReplace(&plain, kColour, "");
      ScanPlain(plain, offset + static_cast<int64_t>(start));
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
      const void* hit = memmem(lower.data() + at, lower.size() - at, needle_.data(), needle_.size());
      if (hit == nullptr) break;
      const std::size_t match = static_cast<const char*>(hit) - lower.data();
      const std::size_t start = lower.rfind('\n', match) + 1;
      const std::size_t end = std::min(lower.find('\n', match), lower.size());
      CountLines(lines.substr(counted, start - counted));
      counted = start;
      AddMatch(offset + static_cast<int64_t>(start),
               Excerpt(lines.substr(start, end - start), match - start, needle_.size()));
      at = end + 1;
    }
    CountLines(lines.substr(counted));
  }

  void CountLines(absl::string_view text) {
    for (std::size_t at = text.find('\n'); at < text.size(); at = text.find('\n', at + 1)) ++line_number_;
  }

  void AddMatch(int64_t offset, const std::string& text) {
    if (!matches_.lines().empty() && matches_.lines().rbegin()->number() == line_number_) return;
    if (matches_.lines_size() == kMaxMatches) return matches_.set_next_offset(offset);
    v1::LogMatches::Line& line = *matches_.add_lines();
    line.set_number(line_number_);
    line.set_offset(offset);
    line.set_text(text);
  }

  const std::string needle_;
  const int64_t from_;
  int64_t line_number_ = 1;
  v1::LogMatches matches_;
};

}  // namespace

absl::StatusOr<v1::LogMatches> SearchLog(LogReader& log, absl::string_view text, int64_t offset,
                                         absl::FunctionRef<absl::Status()> check_cancelled) {
  if (text.empty() || text.size() > kMaxNeedleBytes || absl::StrContains(text, '\n'))
    return absl::InvalidArgumentError("give a text of 1 to 200 bytes on one line to search for");
  LogSearch search(text, offset);
  std::string buffer;
  for (int64_t buffer_offset = 0; !search.is_done();) {
    RETURN_IF_ERROR(check_cancelled());
    ASSIGN_OR_RETURN(const std::string piece, log.Next());
    buffer += piece;
    std::size_t scanned = piece.empty() ? buffer.size() : buffer.rfind('\n') + 1;
    const bool is_cut = scanned == 0 && buffer.size() > kMaxLineBytes;
    search.Scan(absl::string_view(buffer).substr(0, is_cut ? buffer.size() : scanned), buffer_offset);
    if (piece.empty()) break;
    if (is_cut) scanned = buffer.size() - text.size();  // A match may lie across the cut.
    buffer.erase(0, scanned);
    buffer_offset += static_cast<int64_t>(scanned);
  }
  return search.Finish();
}

absl::StatusOr<v1::LogMatches::Line> FindLine(LogReader& log, int64_t number, int64_t offset,
                                              absl::FunctionRef<absl::Status()> check_cancelled) {
  v1::LogMatches::Line line;
  line.set_number(1);
  for (int64_t read = 0; read < offset;) {
    RETURN_IF_ERROR(check_cancelled());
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

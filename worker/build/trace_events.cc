#include "worker/build/trace_events.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <charconv>
#include <optional>
#include <string>

#include "common/base/status.h"

namespace wheelfarm {
namespace {

constexpr int64_t kMaxTraceBytes = int64_t{1} << 30;
constexpr std::size_t kMaxTraceLineBytes = 16 << 10;
// As microseconds, this is over a month.
constexpr int64_t kMaxTraceNumber = int64_t{1} << 42;

// Takes `opening`, and the rest of the JSON string that it opens, from the start of `text`.
std::optional<absl::string_view> TakeTraceString(absl::string_view& text, absl::string_view opening) {
  if (!absl::ConsumePrefix(&text, opening)) return std::nullopt;
  for (std::size_t end = 0; end < text.size(); end += text[end] == '\\' ? 2 : 1) {
    if (text[end] != '"') continue;
    const absl::string_view value = text.substr(0, end);
    text.remove_prefix(end + 1);
    return value;
  }
  return std::nullopt;
}

// This takes the last match, since an event's arguments may have a "tid" and come before the event's own.
std::optional<int64_t> FindTraceNumber(absl::string_view text, absl::string_view key) {
  const std::size_t place = text.rfind(key);
  if (place == absl::string_view::npos) return std::nullopt;
  text.remove_prefix(place + key.size());
  int64_t number = -1;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number >= 0 && number <= kMaxTraceNumber ? std::optional(number) : std::nullopt;
}

// Every Bazel starts an event with its category and its name. A JSON library would take minutes over a large profile.
std::optional<TraceEvent> ParseTraceLine(absl::string_view line) {
  line = absl::StripLeadingAsciiWhitespace(line);
  const std::optional<absl::string_view> category = TakeTraceString(line, R"({"cat":")");
  const std::optional<absl::string_view> name = category ? TakeTraceString(line, R"(,"name":")") : std::nullopt;
  if (!category || !name) return std::nullopt;
  const std::optional<int64_t> start = FindTraceNumber(line, R"("ts":)");
  const std::optional<int64_t> duration = FindTraceNumber(line, R"("dur":)");
  const std::optional<int64_t> thread = FindTraceNumber(line, R"("tid":)");
  if (!start || !duration || !thread) return std::nullopt;
  return TraceEvent{*category, *name, *start, *duration, *thread};
}

}  // namespace

absl::Status VisitTraceEvents(const fs::path& path, absl::FunctionRef<void(const TraceEvent&)> visit) {
  // Without O_NONBLOCK, opening a pipe would wait for ever.
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
  if (struct stat about{}; fstat(file.get(), &about) != 0 || !S_ISREG(about.st_mode) || about.st_size > kMaxTraceBytes)
    return absl::InvalidArgumentError("it is not a regular file of at most 1 GB");
  std::string line;
  return ReadInChunks(file, [&](absl::string_view piece) {
    for (;;) {
      const std::size_t end = piece.find('\n');
      const absl::string_view part = piece.substr(0, std::min(end, kMaxTraceLineBytes - line.size()));
      line.append(part.data(), part.size());
      if (end == absl::string_view::npos) return absl::OkStatus();
      if (const auto event = line.size() < kMaxTraceLineBytes ? ParseTraceLine(line) : std::nullopt) visit(*event);
      line.clear();
      piece.remove_prefix(end + 1);
    }
  });
}

}  // namespace wheelfarm

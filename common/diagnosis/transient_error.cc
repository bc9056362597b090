#include "common/diagnosis/transient_error.h"

#include <absl/strings/cord.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include "common/base/backoff.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

constexpr absl::string_view kTransientPayload = "wheelfarm/passing";

}  // namespace

std::string FindTransientErrorLine(absl::string_view output) {
  static const RE2 kFault(
      R"((?i)(?:status|status code|code|HTTP error|returned error|response|from registry):? \[?(?:5\d\d|429|408)\b|)"
      R"(Too ?Many ?Requests|Service (?:Temporarily )?Unavailable|Bad Gateway|Internal Server Error|)"
      R"((?:Gateway|Request|i/o|handshake) Time-?out|timed out|Timeout was reached|Operation too slow|)"
      R"(Connection (?:reset|failed)|Empty reply from server|early EOF|(?:unexpected|:) EOF(?:$|[":])|unexpected disconnect|)"
      R"(transfer closed with|Error reading from server|Hash Sum mismatch|Mirror sync in progress)",
      RE2::Latin1);
  absl::string_view found;
  for (const absl::string_view line : absl::StrSplit(output, absl::ByAnyChar("\r\n"))) {
    if (RE2::PartialMatch(re2::StringPiece(line.data(), line.size()), kFault)) found = line;
  }
  return PrintableLine(found, 600);
}

absl::Status MarkTransient(absl::Status error) {
  error.SetPayload(kTransientPayload, absl::Cord());
  return error;
}

bool IsTransient(const absl::Status& status) { return status.GetPayload(kTransientPayload).has_value(); }

absl::Status RetryTransient(int max_tries, absl::FunctionRef<absl::Status()> attempt,
                            absl::FunctionRef<bool(const absl::Status&, absl::Duration)> pause) {
  const Backoff backoff{.first = absl::Seconds(1), .factor = 4};
  for (int tries = 1;; ++tries) {
    absl::Status status = attempt();
    if (!IsTransient(status)) return status;
    if (tries == max_tries || !pause(status, backoff.After(tries)))
      return {status.code(), absl::StrCat(status.message(), kTransientErrorNote, tries, " times)")};
  }
}

}  // namespace wheelfarm

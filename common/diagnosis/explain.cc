#include "common/diagnosis/explain.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "common/base/status.h"
#include "common/diagnosis/diagnoser.h"

namespace wheelfarm {

absl::StatusOr<v1::Diagnosis> Explain(const Fd& log, const DiagnosisRules& rules, const CancellationToken& stop) {
  Diagnoser diagnoser(rules);
  RETURN_IF_ERROR(ReadInChunks(log, [&](absl::string_view piece) {
    diagnoser.Read(piece);
    return stop.cancelled() ? absl::CancelledError("interrupted") : absl::OkStatus();
  }));
  const Diagnosis found = diagnoser.Finish();
  v1::Diagnosis diagnosis;
  diagnosis.set_cause(found.cause);
  diagnosis.set_retry(found.retry);
  diagnosis.set_summary(found.summary);
  diagnosis.set_fix(found.fix);
  for (const DecidingLine& line : found.lines) {
    v1::Diagnosis::Line& added = *diagnosis.add_lines();
    added.set_number(line.number);
    added.set_text(line.text);
  }
  return diagnosis;
}

void NameJob(int64_t job_id, v1::Diagnosis& diagnosis) {
  absl::StrReplaceAll(
      {{"job-N'", absl::StrCat("job-", job_id, "'")}, {"retry N'", absl::StrCat("retry ", job_id, "'")}},
      diagnosis.mutable_fix());
}

}  // namespace wheelfarm

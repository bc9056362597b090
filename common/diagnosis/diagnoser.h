// Finds out from a build's log why the build failed.
#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "common/base/cancellation.h"
#include "common/base/files.h"
#include "common/diagnosis/line_splitter.h"
#include "common/diagnosis/rules.h"
#include "wheelfarm/v1/job.pb.h"

namespace wheelfarm {

// A line of the log that is evidence for a diagnosis.
struct DecidingLine {
  int64_t number;    // Lines are numbered from 1.
  std::string text;  // Printable UTF-8 of at most about 400 bytes, cut so that it shows the part that matched.
};

struct Diagnosis {
  std::string cause;  // Such as "disk-full", or "unknown".
  std::string retry;  // "same", "fewer-jobs", "elsewhere" or "no".
  std::string summary;
  std::string fix;
  // The lines are in the log's order. For "unknown" they are the first errors, or else the last line. There are none
  // only if the log is blank.
  std::vector<DecidingLine> lines;
};

// Reads one log of any size in constant memory. Of the rules that apply, the one with the highest rank decides. If
// several have that rank, the one that applied first decides.
class Diagnoser {
 public:
  // `rules` must outlive the diagnoser.
  explicit Diagnoser(const DiagnosisRules& rules);
  Diagnoser(const Diagnoser&) = delete;
  Diagnoser& operator=(const Diagnoser&) = delete;

  // The log may be cut into chunks anywhere.
  void Read(absl::string_view piece) { splitter_.Read(piece); }
  Diagnosis Finish();

 private:
  struct Evidence {
    std::vector<DecidingLine> lines;
    LineDetails details;
  };
  // What one command of the log has shown.
  struct Findings {
    int rule = -1;  // The best rule so far.
    Evidence evidence;
    std::map<int, std::deque<Evidence>> earlier_lines;  // By rule, the newest first.
    std::vector<DecidingLine> errors;

    bool empty() const { return rule < 0 && errors.empty(); }
  };

  void ReadLine(const LogLine& line);
  bool CouldMatter(const LinePattern& pattern, absl::string_view line) const;
  bool Admits(const LinePattern& pattern, const std::string& stripped, bool noise) const;
  void Record(const LinePattern& pattern, Evidence found);
  void Apply(int rule, Evidence found);

  const DiagnosisRules& rules_;
  LineSplitter splitter_;
  Findings current_;
  Findings previous_;  // The last command that showed anything, in case the current one shows nothing.
  bool succeeded_ = false;
  std::string straight_;         // A buffer that is reused for each line.
  DecidingLine last_line_ = {};  // Only the start of the line is stored.
};

// The farm acts on these values of Diagnosis.retry.
inline constexpr const char* kRetrySame = "same";
inline constexpr const char* kRetryFewerJobs = "fewer-jobs";
inline constexpr const char* kRetryElsewhere = "elsewhere";

// Diagnoses a log from the file's current position to its end. Returns CANCELLED if `stop` is cancelled.
// The rules also see each of `causes`, as a last line "wheelfarm-cause CAUSE" that the diagnosis does not quote.
absl::StatusOr<v1::Diagnosis> DiagnoseLogFile(const Fd& log, const DiagnosisRules& rules, const CancellationToken& stop,
                                              const std::vector<std::string>& causes = {});

// Puts the job's id into the commands that the fix suggests, since a rule does not know the id.
void InsertJobId(int64_t job_id, v1::Diagnosis& diagnosis);

}  // namespace wheelfarm

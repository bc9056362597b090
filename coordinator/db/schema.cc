#include "coordinator/db/schema.h"

#include <absl/strings/str_cat.h>

#include <array>

#include "common/base/status.h"

namespace wheelfarm {
namespace {

// States are the names of the protos' enums. Times are microseconds since 1970. A BLOB is the named proto message.
constexpr std::array kMigrations = {R"sql(
CREATE TABLE specs (
  id TEXT PRIMARY KEY,
  spec BLOB NOT NULL,
  variant TEXT NOT NULL,
  family_id TEXT NOT NULL,
  -- The rest repeats the spec, for filters and dashboards. Lists have a space before and after each item.
  package TEXT NOT NULL,
  version TEXT NOT NULL,
  cuda TEXT NOT NULL,
  cudnn TEXT NOT NULL,
  nccl TEXT NOT NULL,
  glibc TEXT NOT NULL,
  caps TEXT NOT NULL,
  isa TEXT NOT NULL,
  python TEXT NOT NULL,
  bazel TEXT NOT NULL,
  compiler TEXT NOT NULL,
  compiler_version TEXT NOT NULL,
  toolchain TEXT NOT NULL
) STRICT;
CREATE INDEX specs_by_variant ON specs (variant);

CREATE TABLE jobs (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  spec_id TEXT NOT NULL REFERENCES specs,
  state TEXT NOT NULL,
  needs BLOB NOT NULL,
  build_number INTEGER NOT NULL,
  create_us INTEGER NOT NULL,
  end_us INTEGER,
  failure TEXT NOT NULL DEFAULT '',
  diagnosis BLOB NOT NULL DEFAULT x'',
  request BLOB NOT NULL,
  preflight INTEGER NOT NULL DEFAULT 0,
  kept_wheel BLOB NOT NULL DEFAULT x'',
  gpu_check_of TEXT NOT NULL DEFAULT ''
) STRICT;
CREATE INDEX jobs_by_state ON jobs (state, id);
CREATE INDEX jobs_by_spec ON jobs (spec_id, id);
CREATE UNIQUE INDEX one_active_job_per_spec ON jobs (spec_id, preflight, gpu_check_of) WHERE end_us IS NULL;

CREATE TABLE askers (
  job_id INTEGER NOT NULL REFERENCES jobs,
  number INTEGER NOT NULL,
  user TEXT NOT NULL,
  priority TEXT NOT NULL,
  withdrawn INTEGER NOT NULL,
  PRIMARY KEY (job_id, number)
) STRICT, WITHOUT ROWID;

CREATE TABLE attempts (
  id TEXT PRIMARY KEY,
  job_id INTEGER NOT NULL REFERENCES jobs,
  number INTEGER NOT NULL,
  kind TEXT NOT NULL,
  state TEXT NOT NULL,
  worker_name TEXT NOT NULL,
  toolchain TEXT NOT NULL,
  toolchain_fingerprint TEXT NOT NULL,
  start_us INTEGER NOT NULL,
  end_us INTEGER,
  failure TEXT NOT NULL,
  progress BLOB NOT NULL,
  report BLOB NOT NULL,
  diagnosis BLOB NOT NULL,
  -- The compressed log, once the attempt has ended and its log is archived; later perhaps 'removed'.
  log_sha256 TEXT,
  UNIQUE (job_id, number)
) STRICT;
CREATE INDEX attempts_by_worker ON attempts (worker_name, end_us);
CREATE INDEX logs_to_archive ON attempts (id) WHERE end_us IS NOT NULL AND log_sha256 IS NULL;

-- Who owns a running job. Expiry is kept in memory: after a restart every lease starts afresh.
CREATE TABLE leases (
  job_id INTEGER PRIMARY KEY REFERENCES jobs,
  worker_id TEXT NOT NULL,
  run_id TEXT NOT NULL,
  token_name TEXT NOT NULL,
  cache_token_sha256 TEXT NOT NULL,
  supply BLOB NOT NULL,
  share BLOB NOT NULL
) STRICT;

CREATE TABLE wheels (
  number INTEGER PRIMARY KEY AUTOINCREMENT,
  id TEXT NOT NULL UNIQUE,
  job_id INTEGER NOT NULL UNIQUE REFERENCES jobs,
  spec_id TEXT NOT NULL REFERENCES specs,
  filename TEXT NOT NULL UNIQUE,
  -- These three repeat the spec and the wheel.
  family_id TEXT NOT NULL,
  state TEXT NOT NULL,
  awaits_gpu INTEGER NOT NULL,
  wheel BLOB NOT NULL
) STRICT;
CREATE INDEX wheels_by_spec ON wheels (spec_id);
CREATE INDEX wheels_by_family ON wheels (family_id);
CREATE INDEX wheels_awaiting_gpu ON wheels (number) WHERE awaits_gpu;

-- One for each job that built a wheel.
CREATE TABLE builds (
  job_id INTEGER PRIMARY KEY REFERENCES jobs,
  end_us INTEGER NOT NULL,
  -- Its package, release and CUDA, which decide how much there is to compile.
  lineage TEXT NOT NULL,
  build_ms INTEGER NOT NULL,
  -- What it would have taken with an empty cache.
  cold_ms INTEGER NOT NULL,
  actions_cached INTEGER NOT NULL,
  actions_run INTEGER NOT NULL
) STRICT;
CREATE INDEX builds_by_lineage ON builds (lineage, end_us);

-- Who was answered with a job that another had started.
CREATE TABLE reuses (
  job_id INTEGER NOT NULL REFERENCES jobs,
  user TEXT NOT NULL,
  time_us INTEGER NOT NULL,
  PRIMARY KEY (job_id, user)
) STRICT, WITHOUT ROWID;

-- Ended jobs that the webhook has yet to take.
CREATE TABLE unannounced (
  number INTEGER PRIMARY KEY,
  job_id INTEGER NOT NULL REFERENCES jobs
) STRICT;

CREATE TABLE batches (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  user TEXT NOT NULL,
  create_us INTEGER NOT NULL
) STRICT;

CREATE TABLE cells (
  batch_id INTEGER NOT NULL REFERENCES batches,
  number INTEGER NOT NULL,
  title TEXT NOT NULL,
  verdict TEXT NOT NULL,
  reasons TEXT NOT NULL,
  -- NULL if it was refused.
  job_id INTEGER REFERENCES jobs,
  PRIMARY KEY (batch_id, number)
) STRICT;

-- A StoredLayer each.
CREATE TABLE layers (
  key TEXT PRIMARY KEY,
  layer BLOB NOT NULL
) STRICT;

CREATE TABLE holds (
  worker_name TEXT PRIMARY KEY,
  -- Empty once it is lifted. What the worker failed before `change_us` no longer counts against it.
  hold BLOB NOT NULL,
  change_us INTEGER NOT NULL
) STRICT;

-- All but the two in the state's .token files.
CREATE TABLE tokens (
  name TEXT PRIMARY KEY,
  role TEXT NOT NULL,
  sha256 TEXT NOT NULL,
  create_us INTEGER NOT NULL
) STRICT;

CREATE TABLE audit (
  number INTEGER PRIMARY KEY,
  time_us INTEGER NOT NULL,
  user TEXT NOT NULL,
  address TEXT NOT NULL,
  action TEXT NOT NULL,
  subject TEXT NOT NULL,
  outcome TEXT NOT NULL
) STRICT;
)sql",
                                    R"sql(
-- Everyone may read the logs and provenance of its jobs, although it has a user's own code.
ALTER TABLE specs ADD COLUMN shared INTEGER NOT NULL DEFAULT 0;

-- The spec's variant, with further parts if another wheel may have had that.
ALTER TABLE jobs ADD COLUMN label TEXT NOT NULL DEFAULT '';
UPDATE jobs SET label = (SELECT variant FROM specs WHERE specs.id = spec_id);
ALTER TABLE wheels ADD COLUMN label TEXT NOT NULL DEFAULT '';
UPDATE wheels SET label = (SELECT variant FROM specs WHERE specs.id = spec_id);
CREATE INDEX wheels_by_label ON wheels (label);

-- A forced build that has made no wheel yet starts again under a label of its own, so that it takes over no pin.
ALTER TABLE jobs ADD COLUMN forced INTEGER NOT NULL DEFAULT 0;
UPDATE jobs SET forced = 1, label = label || '.b' || build_number, state = 'WAITING'
  WHERE end_us IS NULL AND kept_wheel = x'' AND build_number > 1 AND NOT preflight
  AND spec_id IN (SELECT spec_id FROM wheels WHERE state = 'PUBLISHED');
UPDATE attempts SET state = 'HANDED_BACK', failure = 'the farm was upgraded', end_us = unixepoch() * 1000000
  WHERE end_us IS NULL AND job_id IN (SELECT id FROM jobs WHERE forced);
DELETE FROM leases WHERE job_id IN (SELECT id FROM jobs WHERE forced);

ALTER TABLE jobs ADD COLUMN cancelled_by TEXT NOT NULL DEFAULT '';
CREATE INDEX jobs_by_end ON jobs (end_us) WHERE end_us IS NOT NULL;

ALTER TABLE attempts ADD COLUMN profile BLOB NOT NULL DEFAULT x'';
CREATE INDEX successes_by_fingerprint ON attempts (toolchain_fingerprint, end_us) WHERE state = 'SUCCEEDED';

-- A Worker each, as it was when it last came, went or changed.
CREATE TABLE workers (
  id TEXT PRIMARY KEY,
  token_name TEXT NOT NULL,
  has_left INTEGER NOT NULL,
  worker BLOB NOT NULL
) STRICT;

CREATE TABLE uploads (
  user TEXT NOT NULL,
  -- Empty if it broke off.
  sha256 TEXT NOT NULL,
  -- What it counts against the quota.
  charged_bytes INTEGER NOT NULL,
  time_us INTEGER NOT NULL
) STRICT;
CREATE INDEX uploads_by_user ON uploads (user, sha256);

-- NULL if the token never expires.
ALTER TABLE tokens ADD COLUMN expire_us INTEGER;

-- This covers the two tokens in files too.
CREATE TABLE token_uses (
  sha256 TEXT PRIMARY KEY,
  use_us INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The browsers that have signed in.
CREATE TABLE sessions (
  cookie_sha256 TEXT PRIMARY KEY,
  token_name TEXT NOT NULL,
  token_sha256 TEXT NOT NULL,
  form_secret TEXT NOT NULL,
  end_us INTEGER NOT NULL
) STRICT;

-- A NamedMachine each.
CREATE TABLE machines (
  name TEXT PRIMARY KEY,
  machine BLOB NOT NULL
) STRICT;

-- An Order each.
CREATE TABLE orders (
  name TEXT PRIMARY KEY,
  standing_order BLOB NOT NULL
) STRICT;

-- The wheels that the index of a machine or a group has ever listed.
CREATE TABLE offers (
  name TEXT NOT NULL,
  wheel_id TEXT NOT NULL REFERENCES wheels (id),
  PRIMARY KEY (name, wheel_id)
) STRICT, WITHOUT ROWID;

-- One row, whose number grows whenever the wheels on an index change.
CREATE TABLE wheel_revision (number INTEGER NOT NULL) STRICT;
INSERT INTO wheel_revision VALUES (0);
CREATE TRIGGER wheel_added AFTER INSERT ON wheels BEGIN UPDATE wheel_revision SET number = number + 1; END;
CREATE TRIGGER wheel_changed AFTER UPDATE ON wheels
  WHEN new.state != old.state OR new.awaits_gpu != old.awaits_gpu OR new.state = 'YANKED'
  BEGIN UPDATE wheel_revision SET number = number + 1; END;

CREATE TABLE downloads (
  number INTEGER PRIMARY KEY AUTOINCREMENT,
  time_us INTEGER NOT NULL,
  -- An unproven wheel has no row in `wheels`.
  wheel_id TEXT NOT NULL,
  filename TEXT NOT NULL,
  user TEXT NOT NULL,
  address TEXT NOT NULL,
  machine TEXT NOT NULL
) STRICT;
CREATE INDEX downloads_by_wheel ON downloads (wheel_id, address, user, time_us);

-- At most one row, which is there once the state directory has its identity file.
CREATE TABLE identity (
  -- Empty until the database is restored. It is then a part of each new label.
  restore_tag TEXT NOT NULL,
  -- When it was last restored, or 0.
  restore_us INTEGER NOT NULL DEFAULT 0
) STRICT;
)sql"};

}  // namespace

absl::Span<const char* const> Migrations() { return kMigrations; }

absl::Status Migrate(Sqlite& sqlite, absl::Span<const char* const> migrations) {
  ASSIGN_OR_RETURN(int64_t version, sqlite.QueryInteger("PRAGMA user_version"));
  if (version > std::ssize(migrations) || version < 0) {
    return absl::FailedPreconditionError(absl::StrCat("the state has format ", version,
                                                      ", and this coordinator knows up to ", migrations.size(),
                                                      "; run the newer coordinator that wrote it"));
  }
  for (; version < std::ssize(migrations); ++version) {
    const std::string script = absl::StrCat(migrations[version], "; PRAGMA user_version = ", version + 1);
    RETURN_IF_ERROR(WithContext(sqlite.InTransaction([&] { return sqlite.RunScript(script); }),
                                absl::StrCat("cannot migrate the state to format ", version + 1)));
  }
  return absl::OkStatus();
}

}  // namespace wheelfarm

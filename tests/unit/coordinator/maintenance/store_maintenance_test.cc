#include "coordinator/maintenance/store_maintenance.h"

#include <spdlog/spdlog.h>

#include <thread>

#include "coordinator/db/labels.h"
#include "coordinator/db/wheel_records.h"
#include "coordinator/maintenance/inventory.h"
#include "coordinator/scheduler/scheduler.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

using testing::IsEmpty;
using testing::UnorderedElementsAre;

constexpr absl::Duration kDay = absl::Hours(24);

class StoreMaintenanceTest : public testing::Test {
 protected:
  StoreMaintenanceTest() {
    spdlog::set_level(spdlog::level::warn);
    Must(MakeDirectories(directory / kLogsName));
  }

  // Starts a job with its own tree, log and kept wheel, and returns the attempt's id.
  std::string StartJob(const std::string& name) {
    JobTemplate job_template = JobTemplateFor("--sample");
    job_template.spec.mutable_source()->set_tree_sha256(Must(blobs.Put(name + " tree")));
    Must(scheduler->Submit(
        {.submissions = {{JobTemplate::For(job_template.spec, job_template.needs, ShippedCatalog())}}}));
    auto sync = Proto<v1::SyncRequest>("run_id: 'run'");
    *sync.mutable_worker() = SampleWorker("a");
    Must(scheduler->Sync(sync, {.worker_id = "a"}));
    std::string attempt = scheduler->reader().AssignmentsFor("a", "run").assignments().rbegin()->attempt_id();
    Must(logs.Append(attempt, 0, name + " log", absl::OkStatus));
    v1::KeptWheel kept;
    kept.mutable_file()->set_sha256(Must(blobs.Put(name + " wheel")));
    Must(scheduler->KeepWheel(attempt, kept));
    return attempt;
  }

  void RunJob(const std::string& name, v1::Attempt::State state) {
    v1::Wheel wheel;
    wheel.set_id(name);
    wheel.set_filename(name + ".whl");
    wheel.mutable_file()->set_sha256(Sha256Hex(name + " wheel"));
    Must(scheduler->EndAttempt(StartJob(name), {.state = state, .wheel = wheel}));
    Must(logs.ArchiveEnded());
  }

  std::vector<std::string> CollectAfter(absl::Duration time) {
    now += time;
    const v1::CollectGarbageResponse planned = Must(maintenance.CollectGarbage(/*dry_run=*/true));
    const v1::CollectGarbageResponse done = Must(maintenance.CollectGarbage(/*dry_run=*/false));
    EXPECT_EQ(planned.size_bytes(), done.size_bytes());
    const v1::CheckStoreResponse checked = Must(maintenance.Check(/*repair=*/false, absl::OkStatus));
    for (const auto& problem : checked.problems()) EXPECT_EQ(problem.kind(), "orphaned") << problem.subject();
    std::vector<std::string> kinds;
    for (const auto& item : done.items()) kinds.push_back(item.kind());
    return kinds;
  }

  const TempDirectory directory;
  absl::Time now = absl::Now();
  const Clock clock = [this] { return now; };
  const std::unique_ptr<Database> database = Must(Database::Open(directory / kDatabaseName));
  const BlobStore blobs = Must(BlobStore::Open(directory / kBlobsName));
  LogStore logs{directory / kLogsName, *database, blobs};
  const std::unique_ptr<LayerStore> layers =
      Must(LayerStore::Open(directory / kLayersName, *database, clock, {}, [](const auto&) {}));

  const std::unique_ptr<Scheduler> scheduler = Must(Scheduler::Start(*database, {}, clock, {}));
  StoreMaintenance maintenance{{directory.path(), *database, blobs, logs, *layers},
                               {.wheels = 100 * kDay, .unproven = 10 * kDay, .logs = 20 * kDay},
                               clock};
};

TEST_F(StoreMaintenanceTest, EachKindOfFileExpiresOnScheduleExceptThoseOfARunningJob) {
  RunJob("good", v1::Attempt::SUCCEEDED);
  RunJob("bad", v1::Attempt::FAILED);
  StartJob("slow");
  Must(blobs.Put("uploaded, and never submitted"));
  Must(Must(blobs.OpenPartial(Sha256Hex("broken off"), [] { return true; })).Append("broken"));

  EXPECT_THAT(CollectAfter(absl::Minutes(50)), IsEmpty());
  EXPECT_THAT(CollectAfter(absl::Minutes(20)), ElementsAre("orphan"));
  EXPECT_THAT(CollectAfter(3 * kDay), ElementsAre("upload"));
  EXPECT_THAT(CollectAfter(7 * kDay), UnorderedElementsAre("unproven wheel", "input"));
  EXPECT_THAT(CollectAfter(10 * kDay), ElementsAre("log"));
  EXPECT_THAT(CollectAfter(80 * kDay), ElementsAre("wheel"));
  EXPECT_THAT(CollectAfter(kDay), UnorderedElementsAre("log", "input"));
  EXPECT_TRUE(blobs.Find(Sha256Hex("slow tree")).ok() && blobs.Find(Sha256Hex("slow wheel")).ok());
  const v1::Wheel removed = Must(FindWheel(*database, "good"));
  EXPECT_EQ(removed.state(), v1::Wheel::REMOVED);
  EXPECT_EQ(Must(NextWheelName(*database, removed.spec_id(), removed.variant())),
            (WheelName{removed.variant() + ".b2", 2}))
      << "its version is never used again";
}

TEST_F(StoreMaintenanceTest, ARestoredDatabaseRetainsWhatMayHaveBeenUsedSinceItsBackup) {
  RunJob("good", v1::Attempt::SUCCEEDED);
  RunJob("published since", v1::Attempt::FAILED);
  now += 200 * kDay;
  Must(database->Write([&](Sqlite& sqlite) {
    Must(InsertIdentityRow(sqlite));
    return RecordRestore(sqlite, now);
  }));
  EXPECT_THAT(CollectAfter(99 * kDay), ElementsAre("log"));
  EXPECT_THAT(CollectAfter(2 * kDay), ElementsAre("wheel"));
  EXPECT_TRUE(blobs.Find(Sha256Hex("published since wheel")).ok());
  Must(maintenance.CollectGarbage(/*dry_run=*/false, /*with_orphans=*/true));
  EXPECT_FALSE(blobs.Find(Sha256Hex("published since wheel")).ok());
}

TEST_F(StoreMaintenanceTest, AFileThatIsTouchedDuringGcStays) {
  const fs::path path = Must(blobs.Find(Must(blobs.Put("tree"))));
  fs::last_write_time(path, fs::last_write_time(path) - std::chrono::hours(5));
  const DiskFile seen = ListStoreFiles(directory.path(), kBlobsName).at(0);
  Must(blobs.Touch(Sha256Hex("tree")));
  EXPECT_FALSE(blobs.RemoveUnlessTouched(path, seen.modify_time));
  EXPECT_TRUE(PathExists(path));
}

TEST_F(StoreMaintenanceTest, GcIsRefusedDuringABackup) {
  RunJob("bad", v1::Attempt::FAILED);
  now += 1000 * kDay;
  int files = 0;
  Must(maintenance.Backup({}, [&](const v1::BackupPiece& piece) {
    absl::Status collected;
    std::thread([&] { collected = maintenance.CollectGarbage(/*dry_run=*/false).status(); }).join();
    EXPECT_TRUE(absl::IsFailedPrecondition(collected));
    EXPECT_FALSE(piece.missing());
    files += piece.path().empty() ? 0 : 1;
    return absl::OkStatus();
  }));
  EXPECT_EQ(files, 3) << "the wheel, the log and the database";
}

}  // namespace
}  // namespace wheelfarm

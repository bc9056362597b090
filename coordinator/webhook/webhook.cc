#include "coordinator/webhook/webhook.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <curl/curl.h>
#include <openssl/hmac.h>
#include <spdlog/spdlog.h>

#include <array>

#include "common/base/json.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/format/format.h"
#include "coordinator/artifacts/wheels.h"
#include "coordinator/auth/private_code.h"
#include "wheelfarm/v1/http.pb.h"

namespace wheelfarm {
namespace {

constexpr absl::Duration kGiveUpAfter = absl::Hours(24);
constexpr absl::Duration kMaxPause = absl::Minutes(10);
constexpr long kTimeoutSeconds = 15;

std::string Signature(const std::string& secret, const std::string& body) {
  std::array<unsigned char, 32> digest{};
  HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()),
       reinterpret_cast<const unsigned char*>(body.data()), body.size(), digest.data(), nullptr);
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

// Chat services read markup in `text`, so it holds nothing that a user or a build wrote freely.
std::string BodyFor(const Services& farm, const v1::Job& job) {
  v1::JobEnded message;
  message.set_event("job.ended");
  message.set_url(absl::StrCat(farm.public_url, "/jobs/", job.id()));
  message.set_text(absl::StrCat("Job ", job.id(), " ", EnumWord(v1::Job::State_Name(job.state())), ": ", JobTitle(job),
                                ", for ", FormatAskers(job), ". ", message.url()));
  *message.mutable_job() = job;
  return Json(message, /*indented=*/false);
}

// UNAVAILABLE if another try may work.
absl::Status Post(const WebhookConfig& webhook, const std::string& body, const CancellationToken& stop) {
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
  if (!webhook.secret.empty())
    curl_slist_append(headers.get(), ("Wheelfarm-Signature: sha256=" + Signature(webhook.secret, body)).c_str());
  const curl_write_callback drop = [](char*, std::size_t size, std::size_t count, void*) { return size * count; };
  const curl_xferinfo_callback is_stopped = [](void* flag, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    return static_cast<const CancellationToken*>(flag)->cancelled() ? 1 : 0;
  };
  curl_easy_setopt(curl.get(), CURLOPT_URL, webhook.url.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_USERAGENT, "wheelfarm/" WHEELFARM_VERSION);
  curl_easy_setopt(curl.get(), CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl.get(), CURLOPT_POSTFIELDS, body.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, drop);
  curl_easy_setopt(curl.get(), CURLOPT_TIMEOUT, kTimeoutSeconds);
  curl_easy_setopt(curl.get(), CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl.get(), CURLOPT_XFERINFOFUNCTION, is_stopped);
  curl_easy_setopt(curl.get(), CURLOPT_XFERINFODATA, &stop);
  if (!webhook.ca_file.empty()) curl_easy_setopt(curl.get(), CURLOPT_CAINFO, webhook.ca_file.c_str());
  if (const CURLcode code = curl_easy_perform(curl.get()); code != CURLE_OK)
    return absl::UnavailableError(curl_easy_strerror(code));
  long status = 0;
  curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &status);
  if (status / 100 == 2) return absl::OkStatus();
  const bool may_pass = status >= 500 || status == 408 || status == 429;
  return {may_pass ? absl::StatusCode::kUnavailable : absl::StatusCode::kInvalidArgument,
          absl::StrCat("it answered ", status, may_pass ? "" : "; check the url in [webhook]")};
}

// NOT_FOUND if there is nothing to announce.
absl::Status DeliverNext(const Services& farm, const WebhookConfig& webhook) {
  int64_t id = 0;
  RETURN_IF_ERROR(farm.database.Query("SELECT job_id FROM unannounced ORDER BY number LIMIT 1", {},
                                      [&](SqlRow& row) { id = row.Integer(); }));
  if (id == 0) return absl::NotFoundError("all are announced");
  // Not from the dispatcher, which may have yet to take in what it has just committed.
  ASSIGN_OR_RETURN(v1::Job job, ReadJob(farm.database, id));
  AddDerivedFields(farm, job);
  RETURN_IF_ERROR(Redact(farm.database, Caller(), job));  // A chat channel has many readers.
  const absl::Status posted = absl::Now() - FromTimestamp(job.end_time()) > kGiveUpAfter
                                  ? absl::DeadlineExceededError("a day has passed")
                                  : Post(webhook, BodyFor(farm, job), farm.stop);
  if (absl::IsUnavailable(posted)) return WithContext(posted, absl::StrCat("job ", id));
  if (!posted.ok()) spdlog::warn("the webhook will not hear of job {}: {}", id, std::string(posted.message()));
  return farm.database.Write([&](Sqlite& sqlite) {
    return sqlite.Run("DELETE FROM unannounced WHERE number = (SELECT min(number) FROM unannounced)", {});
  });
}

}  // namespace

absl::Status EnableWebhookOutbox(Database& database) {
  curl_global_init(CURL_GLOBAL_DEFAULT);
  // A temporary trigger belongs to the one connection that writes, and goes with it.
  return database.Write([](Sqlite& sqlite) {
    return sqlite.RunScript(
        "CREATE TEMP TRIGGER announce AFTER UPDATE OF end_us ON main.jobs "
        "WHEN old.end_us IS NULL AND new.end_us IS NOT NULL "
        "BEGIN INSERT INTO unannounced (job_id) VALUES (new.id); END");
  });
}

void RunWebhook(const Services& farm, const WebhookConfig& webhook) {
  int failures = 0;
  for (absl::Duration pause; !farm.stop.Wait(pause);) {
    const absl::Status status = DeliverNext(farm, webhook);
    failures = status.ok() || absl::IsNotFound(status) ? 0 : failures + 1;
    pause = status.ok() ? absl::ZeroDuration() : std::min(absl::Seconds(1 << std::min(failures, 10)), kMaxPause);
    if (failures > 0 && !farm.stop.cancelled())
      spdlog::warn("the webhook will be tried again in {}: {}", absl::FormatDuration(pause),
                   std::string(status.message()));
  }
}

}  // namespace wheelfarm

add_library(wheelfarm_coordinator STATIC
  access/calls.cc
  access/joining.cc
  access/own_code.cc
  access/sessions.cc
  access/source_rules.cc
  access/token_changes.cc
  access/tokens.cc
  access/uploads.cc
  config.cc
  keeping/backup.cc
  keeping/fsck.cc
  keeping/garbage.cc
  keeping/inventory.cc
  keeping/own_database.cc
  keeping/retention.cc
  news/job_events.cc
  queries.cc
  scheduler/active_jobs.cc
  scheduler/admission.cc
  scheduler/dispatcher.cc
  scheduler/dispatcher_attempts.cc
  scheduler/dispatcher_users.cc
  scheduler/dispatcher_workers.cc
  scheduler/durations.cc
  scheduler/fair_order.cc
  scheduler/fit.cc
  scheduler/fit_table.cc
  scheduler/gpu_checks.cc
  scheduler/outfit.cc
  scheduler/placement.cc
  scheduler/preference.cc
  scheduler/roster.cc
  scheduler/stand_ins.cc
  scheduler/transitions.cc
  scheduler/waiting.cc
  slurm/commands.cc
  slurm/config.cc
  slurm/pool.cc
  store/audit_records.cc
  store/batch_records.cc
  store/blob_store.cc
  store/build_records.cc
  store/compression.cc
  store/database.cc
  store/job_records.cc
  store/labels.cc
  store/layer_store.cc
  store/listing.cc
  store/log_reader.cc
  store/log_search.cc
  store/log_store.cc
  store/schema.cc
  store/sqlite.cc
  store/wheel_records.cc
  store/worker_records.cc
  submit/batches.cc
  submit/farm_plan.cc
  submit/git_refs.cc
  submit/intake.cc
  submit/submission.cc
  wheelhouse/provenance.cc
  wheelhouse/publication.cc
  wheelhouse/ranking.cc
  wheelhouse/wheels.cc)
wheelfarm_sees(wheelfarm_coordinator coordinator)
target_link_libraries(wheelfarm_coordinator PUBLIC wheelfarm_common absl::flat_hash_map absl::flat_hash_set absl::node_hash_map
                      PRIVATE PkgConfig::zstd SQLite::SQLite3)
add_subdirectory(cache)

add_library(wheelfarm_web STATIC
  web/api.cc
  web/cache_routes.cc
  web/dashboard/charts.cc
  web/dashboard/files.cc
  web/dashboard/frame.cc
  web/dashboard/job_lists.cc
  web/dashboard/job_page.cc
  web/dashboard/links.cc
  web/dashboard/request_form.cc
  web/dashboard/request_page.cc
  web/dashboard/sign_in.cc
  web/dashboard/verdict.cc
  web/dashboard/views.cc
  web/dashboard/wheel_pages.cc
  web/dashboard/workers_page.cc
  web/event_stream.cc
  web/fields.cc
  web/log_routes.cc
  web/metrics.cc
  web/pip_index.cc
  web/routes.cc)
target_link_libraries(wheelfarm_web PUBLIC wheelfarm_coordinator PRIVATE PkgConfig::prometheus)

add_executable(wheelfarm-coordinator chores.cc main.cc news/webhook.cc rpc/farm_service.cc rpc/held_syncs.cc
               rpc/messages.cc rpc/read_turns.cc rpc/reflection_service.cc rpc/server.cc rpc/service.cc rpc/transfers.cc
               rpc/workers_service.cc)
target_link_libraries(wheelfarm-coordinator PRIVATE wheelfarm_web PkgConfig::grpc CLI11::CLI11
                      CURL::libcurl)

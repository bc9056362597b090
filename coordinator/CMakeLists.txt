add_library(wheelfarm_coordinator STATIC
  batches.cc
  cache_tokens.cc
  config.cc
  git_refs.cc
  intake.cc
  keeping/backup.cc
  keeping/fsck.cc
  keeping/garbage.cc
  keeping/inventory.cc
  keeping/retention.cc
  scheduler/dispatcher.cc
  scheduler/fit.cc
  scheduler/gpu_checks.cc
  scheduler/outfit.cc
  scheduler/placement.cc
  scheduler/stand_ins.cc
  scheduler/transitions.cc
  store/batch_records.cc
  store/blob_store.cc
  store/compression.cc
  store/database.cc
  store/job_records.cc
  store/layer_store.cc
  store/listing.cc
  store/log_store.cc
  store/schema.cc
  store/sqlite.cc
  store/wheel_records.cc
  submission.cc
  tokens.cc
  web/cache_routes.cc
  web/pip_index.cc
  web/routes.cc
  wheelhouse/provenance.cc
  wheelhouse/publication.cc
  wheelhouse/ranking.cc
  wheelhouse/wheels.cc)
wheelfarm_sees(wheelfarm_coordinator coordinator)
target_link_libraries(wheelfarm_coordinator PUBLIC wheelfarm_common PRIVATE PkgConfig::zstd SQLite::SQLite3)
add_subdirectory(cache)

add_executable(wheelfarm-coordinator main.cc rpc/farm_service.cc rpc/server.cc rpc/serving.cc rpc/workers_service.cc)
target_link_libraries(wheelfarm-coordinator PRIVATE wheelfarm_coordinator wheelfarm_services ${GRPC_REFLECTION} CLI11::CLI11)

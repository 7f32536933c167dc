# Deploys the flows of `littermap serve` to a work pool: see docs/operations.md.
#
#   prefect work-pool create littermap --type process
#   prefect deploy --all
#   prefect worker start --pool littermap --limit 1

name: littermap

definitions:
  # A worker runs in the folder that you deploy from. Other machines need the same absolute paths.
  places: &places
    data: data
    out: outputs
  pool: &pool
    name: littermap
    job_variables:
      # A run imports Prefect before littermap can switch off its analytics.
      env:
        DO_NOT_TRACK: "1"
        PREFECT_SERVER_ANALYTICS_ENABLED: "false"
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"

deployments:
  - name: default
    entrypoint: flows.mission.process_mission
    parameters: *places
    work_pool: *pool

  - name: nightly
    entrypoint: flows.nightly.reprocess_missions
    parameters: *places
    work_pool: *pool
    concurrency_limit: 1 # so that missed nights queue, and the first cancels the rest
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC # set your own, like Europe/Zurich

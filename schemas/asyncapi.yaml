asyncapi: 3.0.0
info:
  title: sleepstream
  version: 0.3.0
  description: 'Values are JSON in UTF-8, one event a record. A chunk of samples may also be its JSON without `samples`, a
    zero byte,

    and then the samples as bytes. Keys are plain UTF-8, partitioned by murmur2 as the Java client does; an event with no

    key, or on another partition, is moved to the right one. Results can repeat, with the same id. Read with

    isolation.level=read_committed. A deployment may put a prefix before every topic''s name.

    '
defaultContentType: application/json
servers:
  local:
    host: 127.0.0.1:9092
    protocol: kafka
channels:
  diary-events:
    address: diary-events
    description: One night's diary entry. Kept for 30 days.
    messages:
      DiaryEntry:
        payload:
          $ref: diary-entry.json
        bindings:
          kafka:
            key:
              type: string
              description: user
  diary-predictions:
    address: diary-predictions
    description: Sleep quality with intervals and reasons. Kept for 30 days.
    messages:
      DiaryPrediction:
        payload:
          $ref: diary-prediction.json
        bindings:
          kafka:
            key:
              type: string
              description: user
  diary-recommendations:
    address: diary-recommendations
    description: Advice for the next night. Kept for 30 days.
    messages:
      DiaryRecommendation:
        payload:
          $ref: diary-recommendation.json
        bindings:
          kafka:
            key:
              type: string
              description: user
  diary-summaries:
    address: diary-summaries
    description: A week's sleep, and its change since the first. Kept for 30 days.
    messages:
      WeeklySummary:
        payload:
          $ref: weekly-summary.json
        bindings:
          kafka:
            key:
              type: string
              description: user
  sleep-window-proposals:
    address: sleep-window-proposals
    description: Sleep windows for a clinician to decide on. Kept for 30 days.
    messages:
      WindowProposal:
        payload:
          $ref: window-proposal.json
        bindings:
          kafka:
            key:
              type: string
              description: user
  sleep-plans:
    address: sleep-plans
    description: 'A user''s sleep plan after each step: the one source of their window. Kept for 30 days.'
    messages:
      SleepPlan:
        payload:
          $ref: sleep-plan.json
        bindings:
          kafka:
            key:
              type: string
              description: user
  care-plans:
    address: care-plans
    description: What a clinician set for a user. Kept for 30 days.
    messages:
      PlanDecision:
        payload:
          $ref: plan-decision.json
        bindings:
          kafka:
            key:
              type: string
              description: user
      SleepWindow:
        payload:
          $ref: sleep-window.json
        bindings:
          kafka:
            key:
              type: string
              description: user
      AdviceSwitches:
        payload:
          $ref: advice-switches.json
        bindings:
          kafka:
            key:
              type: string
              description: user
  reminders:
    address: reminders
    description: A diary entry or a questionnaire is due, for an app to remind its user. Kept for 7 days.
    messages:
      Reminder:
        payload:
          $ref: reminder.json
        bindings:
          kafka:
            key:
              type: string
              description: user
  safety-alerts:
    address: safety-alerts
    description: Safety rules that have fired. Kept for 30 days.
    messages:
      SafetyAlert:
        payload:
          $ref: safety-alert.json
        bindings:
          kafka:
            key:
              type: string
              description: user
  wearable-nights:
    address: wearable-nights
    description: A main sleep or a nap, as a device recorded it. Kept for 30 days.
    messages:
      WearableNight:
        payload:
          $ref: wearable-night.json
        bindings:
          kafka:
            key:
              type: string
              description: user
  psg-chunks:
    address: psg-chunks
    description: A recording's start, samples, end. Kept for 7 days.
    messages:
      RecordingStart:
        payload:
          $ref: recording-start.json
        bindings:
          kafka:
            key:
              type: string
              description: recording
      SignalChunk:
        payload:
          $ref: signal-chunk.json
        bindings:
          kafka:
            key:
              type: string
              description: recording
      RecordingEnd:
        payload:
          $ref: recording-end.json
        bindings:
          kafka:
            key:
              type: string
              description: recording
  psg-labels:
    address: psg-labels
    description: A scorer's labels for some epochs. Kept for 30 days.
    messages:
      PsgLabels:
        payload:
          $ref: psg-labels.json
        bindings:
          kafka:
            key:
              type: string
              description: recording
  psg-scores:
    address: psg-scores
    description: 'Stages with probabilities: provisional, then final. Kept for 30 days.'
    messages:
      PsgScores:
        payload:
          $ref: psg-scores.json
        bindings:
          kafka:
            key:
              type: string
              description: recording
  psg-recalls:
    address: psg-recalls
    description: Requests to send a recording again. Kept for 7 days.
    messages:
      RecordingRecall:
        payload:
          $ref: recording-recall.json
        bindings:
          kafka:
            key:
              type: string
              description: recording
  journey-events:
    address: journey-events
    description: Anything a user does. Kept for 30 days.
    messages:
      JourneyEvent:
        payload:
          $ref: journey-event.json
        bindings:
          kafka:
            key:
              type: string
              description: user
  enrolment-changes:
    address: enrolment-changes
    description: A user's enrolments, after staff have changed them. Kept for 30 days.
    messages:
      EnrolmentChange:
        payload:
          $ref: enrolment-change.json
        bindings:
          kafka:
            key:
              type: string
              description: user
  dropout-scores:
    address: dropout-scores
    description: Risk of dropping out, with reasons. Kept for 30 days.
    messages:
      DropoutScore:
        payload:
          $ref: dropout-score.json
        bindings:
          kafka:
            key:
              type: string
              description: user
  dropout-alerts:
    address: dropout-alerts
    description: Alerts raised, updated and resolved. Kept for 30 days.
    messages:
      DropoutAlert:
        payload:
          $ref: dropout-alert.json
        bindings:
          kafka:
            key:
              type: string
              description: user
  dropout-examples:
    address: dropout-examples
    description: Examples, bids, outages and rollbacks for the learner. Kept for 30 days.
    messages:
      DropoutExample:
        payload:
          $ref: dropout-example.json
        bindings:
          kafka:
            key:
              type: string
              description: model name
      PeerSample:
        payload:
          $ref: peer-sample.json
        bindings:
          kafka:
            key:
              type: string
              description: model name
      AlertBid:
        payload:
          $ref: alert-bid.json
        bindings:
          kafka:
            key:
              type: string
              description: model name
      Outage:
        payload:
          $ref: outage.json
        bindings:
          kafka:
            key:
              type: string
              description: model name
      ModelChoice:
        payload:
          $ref: model-choice.json
        bindings:
          kafka:
            key:
              type: string
              description: model name
  trial-consents:
    address: trial-consents
    description: A user joins a trial, or withdraws. Kept for 30 days.
    messages:
      TrialConsent:
        payload:
          $ref: trial-consent.json
        bindings:
          kafka:
            key:
              type: string
              description: user
  trial-decisions:
    address: trial-decisions
    description: What chance decided, with its probability. Kept for 30 days.
    messages:
      TrialDecision:
        payload:
          $ref: trial-decision.json
        bindings:
          kafka:
            key:
              type: string
              description: user
  programmes:
    address: programmes
    description: The programmes that all services hold. Compacted.
    messages:
      ProgrammesInService:
        payload:
          $ref: programmes-in-service.json
        bindings:
          kafka:
            key:
              type: string
              description: a constant
  models:
    address: models
    description: The current model of each service. Compacted.
    messages:
      ModelPublished:
        payload:
          $ref: model-published.json
        bindings:
          kafka:
            key:
              type: string
              description: model name
  dead-letters:
    address: dead-letters
    description: Unusable records, with their origin and the reason. Kept for 30 days.
    messages:
      DeadLetter:
        payload:
          $ref: dead-letter.json
        bindings:
          kafka:
            key:
              type: string
              description: as received
  erasures:
    address: erasures
    description: Users and recordings to forget. Kept for ever.
    messages:
      Erasure:
        payload:
          $ref: erasure.json
        bindings:
          kafka:
            key:
              type: string
              description: user or recording
operations:
  diary-events:
    action: receive
    channel:
      $ref: '#/channels/diary-events'
  diary-predictions:
    action: send
    channel:
      $ref: '#/channels/diary-predictions'
  diary-recommendations:
    action: send
    channel:
      $ref: '#/channels/diary-recommendations'
  diary-summaries:
    action: send
    channel:
      $ref: '#/channels/diary-summaries'
  sleep-window-proposals:
    action: send
    channel:
      $ref: '#/channels/sleep-window-proposals'
  sleep-plans:
    action: send
    channel:
      $ref: '#/channels/sleep-plans'
  care-plans:
    action: receive
    channel:
      $ref: '#/channels/care-plans'
  reminders:
    action: send
    channel:
      $ref: '#/channels/reminders'
  safety-alerts:
    action: send
    channel:
      $ref: '#/channels/safety-alerts'
  wearable-nights:
    action: receive
    channel:
      $ref: '#/channels/wearable-nights'
  psg-chunks:
    action: receive
    channel:
      $ref: '#/channels/psg-chunks'
  psg-labels:
    action: receive
    channel:
      $ref: '#/channels/psg-labels'
  psg-scores:
    action: send
    channel:
      $ref: '#/channels/psg-scores'
  psg-recalls:
    action: send
    channel:
      $ref: '#/channels/psg-recalls'
  journey-events:
    action: receive
    channel:
      $ref: '#/channels/journey-events'
  enrolment-changes:
    action: receive
    channel:
      $ref: '#/channels/enrolment-changes'
  dropout-scores:
    action: send
    channel:
      $ref: '#/channels/dropout-scores'
  dropout-alerts:
    action: send
    channel:
      $ref: '#/channels/dropout-alerts'
  dropout-examples:
    action: send
    channel:
      $ref: '#/channels/dropout-examples'
  trial-consents:
    action: receive
    channel:
      $ref: '#/channels/trial-consents'
  trial-decisions:
    action: send
    channel:
      $ref: '#/channels/trial-decisions'
  programmes:
    action: send
    channel:
      $ref: '#/channels/programmes'
  models:
    action: send
    channel:
      $ref: '#/channels/models'
  dead-letters:
    action: send
    channel:
      $ref: '#/channels/dead-letters'
  erasures:
    action: receive
    channel:
      $ref: '#/channels/erasures'

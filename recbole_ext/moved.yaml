# For each module of an earlier release, the modules that now have its contents.
modules:
  data.atomic: [data.files.atomic]
  data.atomic_rows: [data.files.atomic_rows]
  data.attributes: [models.itfr.attributes, data.text.tokens, data.files.atomic_rows]
  data.cross_domain_dataset: [data.datasets.cross_domain]
  data.documents: [models.harmf.documents]
  data.exact_dataset: [data.rows, data.datasets.exact]
  data.fingerprint: [data.datasets.fingerprint]
  data.held_out_loader: [data.loaders.held_out]
  data.history_dataset: [data.datasets.history]
  data.lane_loader: [models.am_lst.lane_loader]
  data.next_item_dataset: [data.datasets.next_item]
  data.next_item_loader: [data.loaders.next_item]
  data.ranking_loader: [data.loaders.ranking]
  data.rated_history_dataset: [data.datasets.rated_history]
  data.rating_dataset: [data.datasets.rating]
  data.rating_loader: [data.loaders.rating]
  data.rating_scale: [data.datasets.rating_scale]
  data.repeats: [data.datasets.repeats]
  data.review_dataset: [models.harmf.dataset, data.rows]
  data.stored_dataset: [data.datasets.stored]
  data.tokens: [data.text.tokens]
  data.window_loader: [data.loaders.window]
  data.word_vectors: [data.text.word_vectors]
  experiments.training_run: [experiments.workspace, training.run]
  inference.cross_domain: [models.nmacdr.serving]
  inference.factorised: [models.tammf.serving]
  inference.reviews: [models.harmf.serving]
  inference.scorer: [models.serving]
  inference.sequential: [models.serving, models.am_lst.serving, models.itfr.serving]
  layers.attribute_attention: [models.itfr.attribute_attention]
  layers.bridge: [models.nmacdr.bridge]
  layers.causal_attention: [models.itfr.causal_attention]
  layers.enhancement: [models.nmacdr.enhancement]
  layers.forgetting: [models.tammf.forgetting]
  layers.fusion: [models.am_lst.fusion]
  layers.habits: [models.nmacdr.habits]
  layers.history_gru: [models.am_lst.history_gru]
  layers.intervals: [models.itfr.intervals]
  layers.list_encoders: [models.nmacdr.list_encoders]
  layers.neighbours: [models.nmacdr.neighbours]
  layers.readers: [models.harmf.readers]
  layers.replay: [models.tammf.replay]
  layers.review_encoder: [models.harmf.review_encoder]
  layers.solved_factors: [models.nmacdr.solved_factors]
  layers.text_regression: [models.harmf.text_regression]
  layers.text_store: [models.harmf.text_store]
  layers.time_attention: [models.tammf.time_attention]
  layers.timeline: [models.tammf.timeline]
  layers.topics: [models.itfr.topics]
  layers.weighted_rows: [models.tammf.weighted_rows]
  models.context_aware: []
  models.context_aware.bias: [models.bias]
  models.context_aware.factorisation: [models.factorisation]
  models.context_aware.harmf: [models.harmf.model]
  models.context_aware.tammf: [models.tammf.model]
  models.cross_domain: []
  models.cross_domain.base: [models.nmacdr.base]
  models.cross_domain.bias_transfer: [models.nmacdr.bias_transfer]
  models.cross_domain.cmf: [models.nmacdr.cmf]
  models.cross_domain.emcdr: [models.nmacdr.emcdr]
  models.cross_domain.mapping: [models.nmacdr.mapping]
  models.cross_domain.nmacdr: [models.nmacdr.model]
  models.sequential: []
  models.sequential.all_positions: [models.all_positions]
  models.sequential.am_lst: [models.am_lst.model]
  models.sequential.branches: [models.am_lst.branches]
  models.sequential.fusion_rows: [models.am_lst.fusion_rows]
  models.sequential.itfr: [models.itfr.model]
  models.sequential.short_term: [models.am_lst.short_term, layers.als]
  models.versioned: [models.base]
  plain: [json_values]
  plugin.checkpoints: [training.checkpoints]
  plugin.checks: [protocols.metrics, configuration.checks, run_settings]
  plugin.domains: [protocols.domains]
  plugin.next_item_task: [protocols.next_item]
  plugin.patching: [patching]
  plugin.rating_task: [protocols.held_out]
  plugin.registry: [models.registry]
  plugin.shipped: [shipped]
  plugin.task_rules: [protocols.draft]
  quiet: [data.text.gensim_log]
  ranks: [distributed]
  training.divergence: [training.checkpoints]
  training.sequence_trainer: [training.rating_trainer]

# What was renamed in them.
names:
  GUEST: NEW_USER
  SequenceTrainer: RatingTrainer
  VersionedModel: Model
  are_several: is_distributed
  concatenated: map_chunks
  held_still: frozen
  hold_still: freeze
  is_first: is_main_process
  of_each: all_gather
  of_first: broadcast
  place: rank_and_size
  plain: jsonable
  pooled: global_mean
  together: synchronised
  total: all_reduce

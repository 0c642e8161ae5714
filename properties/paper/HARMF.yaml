# What `recbole-ext reproduce HARMF` runs. recbole_ext/experiments/papers/paper.py explains the keys.
datasets: [amazon-instant-video, amazon-kindle-store, yelp]
metrics: [rmse, mae]
settings:
  protocol: rating              # 8:1:1, as in the paper.

rows:
  HARMF: {model: HARMF, settings: &text {preset: paper, word_vectors: glove}}
  HARMF (shuffled text): {like: HARMF, settings: &shuffled {shuffle_text: True}}
  HARMF (untrained): {like: HARMF, settings: {encoder_passes: 0}}
  HARMF (no attention): {like: HARMF, settings: {attention_sides: neither}}
  HARMF (user attention): {like: HARMF, settings: {attention_sides: user}}
  HARMF (item attention): {like: HARMF, settings: {attention_sides: item}}
  HARMF (word attention): {like: HARMF, settings: {attention_levels: word}}
  HARMF (review attention): {like: HARMF, settings: {attention_levels: review}}
  DRMF: {model: DRMF, settings: *text}
  DRMF (shuffled text): {like: DRMF, settings: *shuffled}
  TARMF: {model: TARMF, settings: *text}
  TARMF (shuffled text): {like: TARMF, settings: *shuffled}
  ConvMF: {model: ConvMF, settings: *text}
  ConvMF (shuffled text): {like: ConvMF, settings: *shuffled}
  PMF:
    model: PMF
    settings: {preset: paper}
    search: {weight_decay: [0.00001, 0.00003, 0.0001, 0.0003]}

claims:
  - &text_helps
    text: "Text helps: ConvMF beats PMF"
    model: ConvMF
    rival: PMF
    control: ConvMF (shuffled text)
    # The paper gives ranges over its data sets. These are their lower ends.
    percent: {rmse: {any: 17.7}, mae: {any: 15.6}}
    is_all_of_the_cause: True
  - {<<: *text_helps, text: "Text helps: TARMF beats PMF", model: TARMF, control: TARMF (shuffled text)}
  - text: DRMF reads better than TARMF
    model: DRMF
    rival: TARMF
    control: DRMF (shuffled text)
    percent: {rmse: {any: 6}, mae: {any: 4}}
  - text: HARMF beats DRMF
    model: HARMF
    rival: DRMF
    control: HARMF (no attention)
    is_all_of_the_cause: True
    percent:                    # The text gives three sizes. We take them in the order of its data sets.
      rmse: {amazon-instant-video: 3.91, amazon-kindle-store: 3.22, yelp: 2.87}
      mae: {amazon-instant-video: 3.01, amazon-kindle-store: 2.98, yelp: 3.42}
  - &ablation {text: HARMF gains from its text, model: HARMF, rival: &r1 HARMF (shuffled text), control: *r1, metrics: [rmse]}
  - {<<: *ablation, text: HARMF gains from training its encoders, rival: &r0 HARMF (untrained), control: *r0}
  - &none {<<: *ablation, text: Attention beats none, rival: &r2 HARMF (no attention), control: *r2}
  - {<<: *none, text: User attention beats none, model: HARMF (user attention)}
  - {<<: *none, text: Item attention beats none, model: HARMF (item attention)}
  - {<<: *none, text: Word attention beats none, model: HARMF (word attention)}
  - {<<: *none, text: Review attention beats none, model: HARMF (review attention)}
  - {<<: *ablation, text: Both sides beat user attention, rival: &r3 HARMF (user attention), control: *r3}
  - {<<: *ablation, text: Both sides beat item attention, rival: &r4 HARMF (item attention), control: *r4}
  - {<<: *ablation, text: Both levels beat word attention, rival: &r5 HARMF (word attention), control: *r5}
  - {<<: *ablation, text: Both levels beat review attention, rival: &r6 HARMF (review attention), control: *r6}

studies:
  # GloVe has none of these sizes, so this study trains Word2Vec.
  - {section: 3.3.1, of: HARMF, setting: word_size, values: [32, 128, 256], settings: {word_vectors: ~}}
  - {section: 3.3.2, of: HARMF, setting: dropout_prob, values: [0.0, 0.6, 0.8]}
  - {section: 3.3.3, of: HARMF, setting: lambda_u, values: [1.0, 10.0, 100.0]}
  - {section: 3.3.3, of: HARMF, setting: lambda_v, values: [1.0, 10.0, 100.0]}
  - {of: HARMF, setting: encoder_passes, values: [0, 1, 3]}
  - {of: HARMF, setting: learning_rate, values: [0.001, 0.004]}
  - {of: DRMF, setting: learning_rate, values: [0.001, 0.004]}
  - {of: TARMF, setting: learning_rate, values: [0.001, 0.004]}
  - {of: ConvMF, setting: learning_rate, values: [0.0002, 0.001, 0.004]}
  - {of: HARMF, setting: max_words, values: [64, 256]}

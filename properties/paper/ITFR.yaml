# What `recbole-ext reproduce ITFR` runs. recbole_ext/experiments/papers/paper.py explains the keys.
datasets: [amazon-beauty, ml-1m]
stand_ins: {ml-100k: ml-1m}
metrics: [ndcg@10, hit@10]
settings:
  protocol: next-item-100       # The paper names no candidates. SASRec's and TiSASRec's papers use 100.
  metrics: [NDCG, Hit]

# The paper stops three rivals after 10 or 30 epochs. Here validation stops every model.
rows:
  ITFR: {model: ITFR, settings: {preset: paper}}
  IAFR: {model: IAFR, settings: {preset: paper}}
  TiSASRec: {model: TiSASRec, settings: {preset: paper}}
  SASRec: {model: SASRec, settings: {preset: paper}}
  FPMC:
    model: FPMC
    settings: {embedding_size: 128, learning_rate: 0.001, MAX_ITEM_LIST_LENGTH: 1}
  Caser:
    model: Caser
    settings: {embedding_size: 50, nh: 8, nv: 4, loss_type: BPR, MAX_ITEM_LIST_LENGTH: 5}
  # The paper's GRU4Rec+ reads attributes, as RecBole's GRU4RecF does. On other data it is plain GRU4Rec.
  GRU4Rec+:
    model: GRU4Rec
    settings: {embedding_size: 100, hidden_size: 100, learning_rate: 0.001, loss_type: BPR}
    for_data:
      ml-1m: {model: GRU4RecF, selected_features: [genre], load_col: {item: [item_id, genre]}}
      amazon-beauty:
        model: GRU4RecF
        selected_features: [brand, categories]
        load_col: {item: [item_id, brand, categories]}

claims:
  - &rival {text: ITFR beats Caser, model: ITFR, rival: Caser, control: SASRec}
  - {<<: *rival, text: ITFR beats FPMC, rival: FPMC, percent: {ndcg@10: {amazon-beauty: 11.9, ml-1m: 23.5}}}
  - {<<: *rival, text: ITFR beats GRU4Rec+, rival: GRU4Rec+, percent: {ndcg@10: {amazon-beauty: 21.4, ml-1m: 9.3}}}
  - {<<: *rival, text: ITFR beats SASRec, rival: SASRec, percent: {ndcg@10: {amazon-beauty: 5.1, ml-1m: 1.5}}}
  - text: "Attributes help: ITFR beats TiSASRec"
    model: ITFR
    rival: TiSASRec
    control: TiSASRec
    percent: {ndcg@10: {amazon-beauty: 11.2, ml-1m: 2.0}, hit@10: {amazon-beauty: 7.4, ml-1m: 2.3}}
  - text: "The time branch helps: ITFR beats IAFR"
    model: ITFR
    rival: IAFR
    control: IAFR
    percent: {ndcg@10: {amazon-beauty: 2.8, ml-1m: 1.5}, hit@10: {amazon-beauty: 3.7, ml-1m: 0.97}}

studies:
  - {section: 3.4.1, of: ITFR, setting: hidden_size, tied: [inner_size], values: [10, 30, 50]}
  - {section: 3.4.1, of: ITFR, setting: MAX_ITEM_LIST_LENGTH, values: [10, 20, 50]}
  - {of: ITFR, setting: hidden_dropout_prob, values: [0.2, 0.5]}

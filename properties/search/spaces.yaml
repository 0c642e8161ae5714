# What `recbole-ext tune` tries for RecBole's models. Ours have `search_space` in their property files.
# A list holds choices, and {low, high} a range, which may have log: True.
# A model with no section gets those settings of `any` that it has.
models:
  any:
    learning_rate: {low: 0.0001, high: 0.01, log: True}
    weight_decay: [0.0, 0.000001, 0.00001, 0.0001]
    embedding_size: [32, 64, 128]
    dropout_prob: {low: 0.0, high: 0.5}
    hidden_dropout_prob: {low: 0.1, high: 0.6}
    attn_dropout_prob: {low: 0.1, high: 0.6}
  Pop: {}
  SASRec:
    learning_rate: {low: 0.0005, high: 0.008, log: True}
    hidden_size: [32, 64, 128]
    n_layers: [1, 2, 3]
    n_heads: [1, 2]
    hidden_dropout_prob: {low: 0.1, high: 0.6}
    attn_dropout_prob: {low: 0.1, high: 0.6}

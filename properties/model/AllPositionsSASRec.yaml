# RecBole's SASRec with all_positions. The preset has the loss and the sizes of ITFR's paper.
presets:
  paper:
    loss_type: BCE
    embedding_l2: 0.00005
    batch_windows: 128
    learner: adam
    learning_rate: 0.001
    hidden_size: 50
    inner_size: 50
    n_layers: 2
    n_heads: 1
    MAX_ITEM_LIST_LENGTH: 50
    attn_dropout_prob: 0.0
    hidden_act: relu

    # Left open by the paper
    hidden_dropout_prob: 0.2
    epochs: 300
    stopping_step: 20

    # Additions
    mask_seen: False
    averaging_epochs: 0.0

# What every model on WindowModel starts from. AllPositions.yaml explains these, and has the rest.
train_batch_size: auto          # Targets in a batch. auto: 128 batches an epoch, of 64 to 2,048 targets.
learning_rate: 0.002
stopping_step: 5
loss_type: auto
mask_seen: auto
averaging_epochs: 1.0

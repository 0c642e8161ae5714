# What every model on RatingModel starts from.
protocol: rating
learning_rate: 0.005
train_batch_size: auto          # 32 steps an epoch, with 32 to 524,288 rows in each.
epochs: 100
stopping_step: 4
show_progress: False

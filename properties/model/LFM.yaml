# The other settings are in BiasedMF.yaml.
protocol: rating-temporal
implicit_feedback: True
reg_weight: 0.0                 # The paper's L2 rate, beta. The learnt prior takes its place.

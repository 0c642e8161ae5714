# What `recbole-ext reproduce NMACDR` runs. recbole_ext/experiments/papers/paper.py explains the keys.
datasets: [amazon-video-to-toys, douban-movie-to-book, douban-movie-to-music, amazon-sports-to-clothing]
metrics: [rmse, mae]
settings:
  protocol: cold-user           # The paper names no share of test users. 20% is the first of PTUPCDR's.

rows:
  NMACDR: {model: NMACDR, settings: &published {preset: paper}}
  NMACDR (no neighbours): {like: NMACDR, settings: {n_neighbours: 0}}
  NMACDR (no attention): {like: NMACDR, settings: {encoder: mean}}
  NMACDR (neither): {like: NMACDR, settings: {n_neighbours: 0, encoder: mean}}
  PTUPCDR: {model: PTUPCDR, settings: *published}
  EMCDR: {model: EMCDR, settings: *published}
  CMF: {model: CMF, settings: *published}
  BasicMF: {model: BasicMF, settings: *published}

claims:
  - {text: "A second domain helps: NMACDR beats BasicMF", model: NMACDR, rival: BasicMF, control: BasicMF}
  # The paper credits these two to a bridge for each user, and EMCDR has one for all.
  - &rival {text: NMACDR beats CMF, model: NMACDR, rival: CMF, control: EMCDR}
  - {<<: *rival, text: NMACDR beats EMCDR, rival: EMCDR}
  - <<: *rival
    text: NMACDR beats PTUPCDR
    rival: PTUPCDR
    control: NMACDR (neither)
    is_all_of_the_cause: True
    percent:
      rmse: {amazon-video-to-toys: 2.90, douban-movie-to-book: 3.73}
      mae: {amazon-video-to-toys: 2.86, douban-movie-to-book: 6.54}
  - &neighbours {text: Neighbours help, model: NMACDR, rival: &alone NMACDR (no neighbours), control: *alone}
  # Users with long histories get no neighbours, and would hide a gain.
  - {<<: *neighbours, text: Neighbours help users with up to 5 source ratings, most_rows: 5}
  - {text: Multi-head attention helps, model: NMACDR, rival: &mean NMACDR (no attention), control: *mean}

studies:
  - {section: "3.4", of: NMACDR, setting: history_length, values: [10, 20, 30, 40, 60, 80, 100]}
  - {of: NMACDR, setting: shrink_to_mean, values: [False, True]}
  - {of: NMACDR, setting: bridge_layers, values: [1, 2]}

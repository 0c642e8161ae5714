# For each module that users' files can name, where its contents are now.

# Checkpoints of 0.2.0 name the module of their model.
models.context_aware.bias: models.baselines.bias
models.context_aware.factorisation: models.baselines.factorisation
models.context_aware.harmf: models.harmf.model
models.context_aware.tammf: models.tammf.model
models.cross_domain.bias_transfer: models.nmacdr.bias_transfer
models.cross_domain.cmf: models.nmacdr.cmf
models.cross_domain.emcdr: models.nmacdr.emcdr
models.cross_domain.nmacdr: models.nmacdr.model
models.sequential.am_lst: models.am_lst.model
models.sequential.itfr: models.itfr.model

# So do those of 0.3.0.
models.bias: models.baselines.bias
models.factorisation: models.baselines.factorisation
models.ridge: models.baselines.ridge

# The API reference of 0.3.0 shows the class Conversion here.
sources.summary: data.sources.summary

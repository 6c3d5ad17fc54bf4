"""The context model: a Bayesian linear regression that predicts each arm's reward from a visitor's context.

docs/context-model.md explains the method and defines its terms. A fit goes through these modules:

    sampling         keeps a bounded sample of the decision log
    table            reads the sample's contexts into numbers
    features         turns those numbers into the regression's features
    design           prepares the rewards, weights and baselines, and sums the rows up by arm
    search           chooses which features to use
    regression       finds the posterior of the coefficients, given their prior scales
    empirical_bayes  learns those scales, with the formulas in `scales`
    describing       finds the important fields and the segments, for the report

`fitting` runs the steps, and is the place to start reading. Its result is a `model.Model`, which predicts.
"""

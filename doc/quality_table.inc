AMD EPYC, 2 threads, avx2 kernels, Linux. Python 3.11.7, faiss-cpu 1.16.1, KDEpy 1.1.12, mlpack 4.8.0, numpy 2.4.6, pykdtree 1.4.3, pynanoflann 0.10.0, scikit-learn 1.9.1, scikit-learn-intelex 2026.2.0, scipy 1.17.1, sklearn-dens 0.2.0.

.. list-table::
   :header-rows: 1

   * - Row
     - Work
     - Measure
     - Ours
     - Peer
     - Target
     -
   * - Q1
     - ParzenKDE(): held-out nats a row over the peer
     - tables ahead, of 12
     - 12
     - gaussian_kde
     - ≥ 12
     - met
   * -
     -
     - median gain
     - 1.36
     -
     - ≥ 0.5
     - met
   * -
     -
     - least gain
     - 0.282
     -
     - ≥ 0
     - met
   * - Q2/bounded
     - ParzenKDE(): distance from known bounded densities
     - mean total variation, 200 rows
     - 0.0515
     - kde1d 0.051
     - ≤ 0.06
     - met
   * -
     -
     - mean total variation, 2,000 rows
     - 0.0209
     - kde1d 0.019
     - ≤ 0.025
     - met
   * -
     -
     - worst KL divergence
     - 0.0312
     -
     - ≤ 0.2
     - met
   * - Q2/heavy
     - ParzenKDE(): distance from known heavy densities
     - mean total variation, 200 rows
     - 0.104
     - mclust 0.142
     - ≤ 0.12
     - met
   * -
     -
     - mean total variation, 2,000 rows
     - 0.042
     - mclust 0.061
     - ≤ 0.058
     - met
   * -
     -
     - worst KL divergence
     - 0.0804
     -
     - ≤ 0.2
     - met
   * - Q2/smooth
     - ParzenKDE(): distance from known smooth densities
     - mean total variation, 200 rows
     - 0.09
     - Sheather-Jones 0.106
     - ≤ 0.1
     - met
   * -
     -
     - mean total variation, 2,000 rows
     - 0.036
     - Sheather-Jones 0.044
     - ≤ 0.042
     - met
   * -
     -
     - worst KL divergence
     - 0.106
     -
     - ≤ 0.2
     - met
   * - Q3
     - DensityClassifier(): 5 stratified folds
     - mean accuracy
     - 0.924
     - a forest of 300 trees 0.911
     - ≥ 0.915
     - met
   * -
     -
     - mean log loss
     - 0.199
     - a forest of 300 trees 0.314
     - ≤ 0.3
     - met
   * - Q4
     - GradientGMM("auto", "auto"): clusters against the labels
     - mean adjusted Rand index
     - 0.82
     - Mclust 0.79
     - ≥ 0.79
     - met
   * - Q5
     - TableDensity(): held-out nats a row over each table's best peer
     - tables ahead, of 12
     - 12
     - the best of gaussian_kde, mclust, flow
     - ≥ 10
     - met
   * -
     -
     - median gain
     - 0.686
     -
     - ≥ 0.15
     - met
   * -
     -
     - least gain
     - 0.0598
     -
     - ≥ -0.1
     - met
   * - Q6
     - DensityImputer(): a fifth of the held-out cells hidden
     - RMSE over the peer's, geometric mean
     - 0.839
     - the better of IterativeImputer and KNNImputer 1
     - ≤ 0.87
     - met
   * - Q7
     - DensityRegressor(): five quantiles of the last column
     - pinball loss over the peer's, geometric mean
     - 0.651
     - HistGradientBoostingRegressor 1
     - ≤ 0.7
     - met
   * -
     -
     - mean cover of 90% intervals
     - 0.927
     - HistGradientBoostingRegressor 0.788
     - 0.87 to 0.93
     - met
   * - Q8
     - TableDensity().sample: draws told from real rows by boosted trees
     - mean AUC
     - 0.599
     - arfpy 0.84; real rows 0.49
     - ≤ 0.65
     - met
   * -
     -
     - largest share nearer to the fitted half
     - 0.557
     -
     - ≤ 0.65
     - met
   * - Q9
     - DensityOutlierDetector(): the rarest class as outliers
     - mean AUC
     - 0.918
     - distance to the 5th neighbour 0.890
     - ≥ 0.905
     - met
   * -
     -
     - share of fresh usual rows flagged
     - 0.0446
     -
     - 0.03 to 0.07
     - met
   * - unseen/Q1
     - ParzenKDE(): held-out nats a row over the peer
     - tables ahead, of 14
     - 14
     - gaussian_kde
     - ≥ 14
     - met
   * -
     -
     - median gain
     - 0.905
     -
     - ≥ 0.5
     - met
   * -
     -
     - least gain
     - 0.119
     -
     - ≥ 0
     - met
   * - unseen/Q3
     - DensityClassifier(): 5 stratified folds
     - mean accuracy
     - 0.855
     - a forest of 300 trees 0.842
     - ≥ 0.842
     - met
   * -
     -
     - mean log loss
     - 0.334
     - a forest of 300 trees 0.382
     - ≤ 0.382
     - met
   * - unseen/Q5
     - TableDensity(): held-out nats a row over each table's best peer
     - tables ahead, of 14
     - 12
     - the best of GradientGMM, gaussian_kde, GaussianMixture
     - ≥ 12
     - met
   * -
     -
     - median gain
     - 0.345
     -
     - ≥ 0.15
     - met
   * -
     -
     - least gain
     - -0.125
     -
     - ≥ -0.1
     - MISSED
   * - unseen/Q6
     - DensityImputer(): a fifth of the held-out cells hidden
     - RMSE over the peer's, geometric mean
     - 0.916
     - the better of IterativeImputer and KNNImputer 1
     - ≤ 0.87
     - MISSED
   * - unseen/Q8
     - TableDensity().sample: draws told from real rows by boosted trees
     - mean AUC
     - 0.596
     - real rows 0.49
     - ≤ 0.65
     - met
   * -
     -
     - largest share nearer to the fitted half
     - 0.65
     -
     - ≤ 0.65
     - met
   * - unseen/Q9
     - DensityOutlierDetector(): the rarest class as outliers
     - mean AUC
     - 0.776
     - distance to the 5th neighbour 0.777
     - ≥ 0.777
     - MISSED
   * -
     -
     - share of fresh usual rows flagged
     - 0.0712
     -
     - 0.03 to 0.07
     - MISSED

AMD EPYC, 1 threads, avx512 kernels, Linux. Python 3.11.7, faiss-cpu 1.16.1, KDEpy 1.1.12, mlpack 4.8.0, numpy 2.4.6, pykdtree 1.4.3, pynanoflann 0.10.0, scikit-learn 1.9.1, scikit-learn-intelex 2026.2.0, scipy 1.17.1, sklearn-dens 0.1.0.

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
     - 6
     - gaussian_kde
     - ≥ 12
     - MISSED
   * -
     -
     - median gain
     - 1.53e-05
     -
     - ≥ 0.5
     - MISSED
   * -
     -
     - least gain
     - -16
     -
     - ≥ 0
     - MISSED
   * - Q2/bounded
     - ParzenKDE(): distance from known bounded densities
     - mean total variation, 200 rows
     - 0.0871
     - kde1d 0.051
     - ≤ 0.06
     - MISSED
   * -
     -
     - mean total variation, 2,000 rows
     - 0.0508
     - kde1d 0.019
     - ≤ 0.025
     - MISSED
   * -
     -
     - worst KL divergence
     - 0.383
     -
     - ≤ 0.2
     - MISSED
   * - Q2/heavy
     - ParzenKDE(): distance from known heavy densities
     - mean total variation, 200 rows
     - 0.153
     - mclust 0.142
     - ≤ 0.12
     - MISSED
   * -
     -
     - mean total variation, 2,000 rows
     - 0.085
     - mclust 0.061
     - ≤ 0.058
     - MISSED
   * -
     -
     - worst KL divergence
     - 180,478
     -
     - ≤ 0.2
     - MISSED
   * - Q2/smooth
     - ParzenKDE(): distance from known smooth densities
     - mean total variation, 200 rows
     - 0.106
     - Sheather-Jones 0.106
     - ≤ 0.1
     - MISSED
   * -
     -
     - mean total variation, 2,000 rows
     - 0.0459
     - Sheather-Jones 0.044
     - ≤ 0.042
     - MISSED
   * -
     -
     - worst KL divergence
     - 0.386
     -
     - ≤ 0.2
     - MISSED
   * - Q3
     - DensityClassifier(): 5 stratified folds
     - mean accuracy
     - 0.902
     - a forest of 300 trees 0.911
     - ≥ 0.915
     - MISSED
   * -
     -
     - mean log loss
     - 0.804
     - a forest of 300 trees 0.314
     - ≤ 0.3
     - MISSED
   * - Q9
     - DensityOutlierDetector(): the rarest class as outliers
     - mean AUC
     - 0.908
     - distance to the 5th neighbour 0.890
     - ≥ 0.905
     - met
   * -
     -
     - share of fresh usual rows flagged
     - 0.049
     -
     - 0.03 to 0.07
     - met

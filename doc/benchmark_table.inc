AMD EPYC, 2 threads, avx2 kernels, Linux. Python 3.11.7, faiss-cpu 1.16.1, KDEpy 1.1.12, mlpack 4.8.0, numpy 2.4.6, pykdtree 1.4.3, pynanoflann 0.10.0, scikit-learn 1.9.1, scikit-learn-intelex 2026.2.0, scipy 1.17.1, sklearn-dens 0.1.0.

.. list-table::
   :header-rows: 1

   * - Row
     - Work
     - Ours
     - Peer
     - Its time
     - Ratio
     - Target
     -
     - Error
     - Its error
     - Peak MB
   * - S1/d1
     - KDE, gaussian kernel, fit and score; 20,000 x 1, 5,000 queries
     - 1.34 ms
     - blocked NumPy
     - 397 ms
     - 295x
     - 10x
     - met
     - 1.9e-12
     - 1.0e-13
     - 1 of 151
   * -
     -
     -
     - KernelDensity
     - 2.42 s
     - 1,800x
     - 40x
     - met
     -
     - 4.1e-13
     -
   * - S1/d2
     - KDE, gaussian kernel, fit and score; 20,000 x 2, 5,000 queries
     - 4.63 ms
     - mlpack
     - 185 ms
     - 40x
     - 10x
     - met
     - 3.3e-12
     - 1.0e-06
     - 3 of 152
   * -
     -
     -
     - KernelDensity
     - 2.43 s
     - 524x
     - 40x
     - met
     -
     - 9.2e-13
     -
   * - S1/d3
     - KDE, gaussian kernel, fit and score; 20,000 x 3, 5,000 queries
     - 10.8 ms
     - mlpack
     - 206 ms
     - 19.1x
     - 10x
     - met
     - 8.2e-13
     - 9.9e-07
     - 2 of 152
   * -
     -
     -
     - KernelDensity
     - 2.69 s
     - 249x
     - 40x
     - met
     -
     - 8.7e-11
     -
   * - S1/d8
     - KDE, gaussian kernel, fit and score; 20,000 x 8, 5,000 queries
     - 19.2 ms
     - blocked NumPy
     - 474 ms
     - 24.6x
     - 10x
     - met
     - 1.6e-12
     - 1.6e-13
     - 3 of 156
   * -
     -
     -
     - KernelDensity
     - 3.16 s
     - 164x
     - 40x
     - met
     -
     - 2.8e-02
     -
   * - S1/d32
     - KDE, gaussian kernel, fit and score; 20,000 x 32, 5,000 queries
     - 27.5 ms
     - blocked NumPy
     - 694 ms
     - 25.3x
     - 10x
     - met
     - 1.7e-12
     - 2.5e-13
     - 11 of 176
   * -
     -
     -
     - KernelDensity
     - 5.8 s
     - 211x
     - 40x
     - met
     -
     - 2.9e+01
     -
   * - S2/d1
     - KDE, gaussian kernel, fit and score; 1,000,000 x 1, 1,000,000 queries
     - 41.1 ms
     - mlpack, 2,000 queries
     - 7.76 s
     - 188x
     - 2x
     - met
     - 4.7e-12
     - 9.2e-07
     - 33 of 214
   * - S2/d2
     - KDE, gaussian kernel, fit and score; 1,000,000 x 2, 1,000,000 queries
     - 174 ms
     - mlpack, 2,000 queries
     - 3.48 s
     - 20x
     - 2x
     - met
     - 1.3e-12
     - 5.2e-07
     - 57 of 278
   * - S3/d1
     - KDE, gaussian kernel, fit and score; 1,000,000 x 1, 4,096 queries on a grid, rtol=1e-06
     - 12.4 ms
     - KDEpy FFT
     - 6.05 ms
     - 0.488x
     - 0.5x
     - MISSED
     - 1.0e-07
     - 1.6e-03
     - 10 of 182
   * - S3/d2
     - KDE, gaussian kernel, fit and score; 1,000,000 x 2, 65,536 queries on a grid
     - 96.5 ms
     - KDEpy FFT
     - 108 ms
     - 1.12x
     - 1x
     - met
     - 2.0e-12
     - 1.0e+03
     - 50 of 218
   * - S4/grid
     - GridSearchCV, 20 bandwidths, 5 folds; 4,000 x 2
     - 220 ms
     - KernelDensity search
     - 4.58 s
     - 20.8x
     - 10x
     - met
     - 3.6e-15
     - 2.9e-02
     - 1 of 150
   * - S4/default
     - KDE, default fit with its bandwidth search; 4,000 x 2
     - 13.9 ms
     - KernelDensity search
     - 4.58 s
     - 330x
     - 100x
     - met
     - 3.5e-13
     - 2.9e-02
     - 1 of 150
   * - S5/d2
     - KDE, default fit with its bandwidth search; 1,000,000 x 2
     - 592 ms
     - 5 x scoring those rows
     - 742 ms
     - 1.25x
     - 1x
     - met
     - 4.4e-14
     -
     - 83 of 214
   * - S5/d8
     - KDE, default fit with its bandwidth search; 100,000 x 8
     - 1.23 s
     - 5 x scoring those rows
     - 7.69 s
     - 6.24x
     - 1x
     - met
     - 6.5e-13
     -
     - 18 of 176
   * - S6/d1
     - 10 nearest neighbours, build and query; 1,000,000 x 1, 200,000 queries
     - 78.5 ms
     - pykdtree
     - 284 ms
     - 3.62x
     - 2x
     - met
     - 0.0e+00
     - 0.0e+00
     - 34 of 188
   * - S6/d2
     - 10 nearest neighbours, build and query; 1,000,000 x 2, 200,000 queries
     - 112 ms
     - pykdtree
     - 522 ms
     - 4.65x
     - 2x
     - met
     - 0.0e+00
     - 0.0e+00
     - 52 of 227
   * - S6/d3
     - 10 nearest neighbours, build and query; 1,000,000 x 3, 200,000 queries
     - 170 ms
     - pykdtree
     - 717 ms
     - 4.21x
     - 2x
     - met
     - 0.0e+00
     - 0.0e+00
     - 70 of 265
   * - S6/d8
     - 10 nearest neighbours, build and query; 100,000 x 8, 10,000 queries
     - 38.1 ms
     - sklearnex
     - 134 ms
     - 3.51x
     - 2x
     - met
     - 4.4e-16
     - 4.4e-16
     - 16 of 178
   * - S6/d32
     - 10 nearest neighbours, build and query; 100,000 x 32, 5,000 queries
     - 79.1 ms
     - faiss
     - 553 ms
     - 6.99x
     - 2x
     - met
     - 1.8e-15
     - 2.2e-05
     - 65 of 258
   * - S6/d128
     - 10 nearest neighbours, build and query; 100,000 x 128, 5,000 queries
     - 306 ms
     - faiss
     - 1.19 s
     - 3.88x
     - 2x
     - met
     - 7.1e-15
     - 7.2e-05
     - 259 of 580
   * - S7/fit/d2
     - Mixture of 8 Gaussians, 5 default fits; 100,000 x 2
     - 533 ms
     - GaussianMixture
     - 3.61 s
     - 6.78x
     - 3x
     - met
     - -2.9e-05
     - 2.9e-03
     - 5 of 156
   * -
     -
     -
     - GaussianMixture, tol=1e-6
     - 33.6 s
     - 62.9x
     - 10x
     - met
     -
     - 0.0e+00
     -
   * - S7/fit/d10
     - Mixture of 8 Gaussians, 5 default fits; 100,000 x 10
     - 936 ms
     - GaussianMixture
     - 8.28 s
     - 8.85x
     - 3x
     - met
     - -6.8e-06
     - 1.5e-03
     - 15 of 182
   * -
     -
     -
     - GaussianMixture, tol=1e-6
     - 65.2 s
     - 69.7x
     - 10x
     - met
     -
     - 0.0e+00
     -
   * - S7/fit/d32
     - Mixture of 8 Gaussians, 5 default fits; 50,000 x 32
     - 1.43 s
     - GaussianMixture
     - 5.73 s
     - 4.02x
     - 3x
     - met
     - -1.1e-06
     - 1.4e-04
     - 41 of 201
   * -
     -
     -
     - GaussianMixture, tol=1e-6
     - 16.5 s
     - 11.6x
     - 10x
     - met
     -
     - 0.0e+00
     -
   * - S7/score_samples/d2
     - Mixture of 8 Gaussians, log densities; 100,000 x 2
     - 1.14 ms
     - GaussianMixture
     - 49.4 ms
     - 43.2x
     - 8x
     - met
     - 3.6e-15
     - 3.6e-15
     - 0 of 156
   * - S7/score_samples/d10
     - Mixture of 8 Gaussians, log densities; 100,000 x 10
     - 3.04 ms
     - GaussianMixture
     - 73.4 ms
     - 24.2x
     - 8x
     - met
     - 3.9e-14
     - 3.6e-14
     - 0 of 182
   * - S7/score_samples/d32
     - Mixture of 8 Gaussians, log densities; 50,000 x 32
     - 8.01 ms
     - GaussianMixture
     - 71.3 ms
     - 8.91x
     - 8x
     - met
     - 3.8e-13
     - 3.8e-13
     - 0 of 201
   * - S8/gaussian/fit
     - One Gaussian, fit; 1,000,000 x 10
     - 7.99 ms
     - np.cov
     - 57.2 ms
     - 7.16x
     - 2x
     - met
     - 2.4e-15
     - 2.2e-16
     - 0 of 470
   * - S8/gaussian/logpdf
     - One Gaussian, log densities; 1,000,000 x 10
     - 7.6 ms
     - SciPy
     - 73 ms
     - 9.61x
     - 4x
     - met
     - 1.7e-12
     - 0.0e+00
     - 0 of 470
   * - S8/von_mises/fit
     - One von Mises, fit; 1,000,000 x 1
     - 1.88 ms
     - SciPy
     - 53.7 ms
     - 28.6x
     - 2x
     - met
     - 3.4e-16
     - 5.7e-16
     - 0 of 182
   * - S8/von_mises/logpdf
     - One von Mises, log densities; 1,000,000 x 1
     - 1.71 ms
     - SciPy
     - 73.4 ms
     - 42.9x
     - 4x
     - met
     - 1.8e-15
     - 0.0e+00
     - 0 of 182
   * - S9/kde
     - KDE, score_samples of one row; fitted to 4,000 x 2
     - 77.9 µs
     - KernelDensity
     - 315 µs
     - 4.04x
     - 1.5x
     - met
     - 1.2e-13
     - 6.5e-14
     - 0 of 150
   * - S9/classifier
     - 5-neighbour classifier, predict of one row; fitted to 4,000 x 2
     - 25.6 µs
     - KNeighborsClassifier
     - 1.12 ms
     - 43.9x
     - 1.5x
     - met
     - 0.0e+00
     - 0.0e+00
     - 0 of 150
   * - S9/mixture
     - Mixture of 8 Gaussians, log densities; 1 x 2
     - 13.5 µs
     - GaussianMixture
     - 310 µs
     - 22.9x
     - 1.5x
     - met
     - 8.9e-16
     - 0.0e+00
     - 0 of 150
   * - limit/d2
     - Direct sum, n_threads=1; 20,000 x 2, 10,000 queries
     - 222 ms
     - 1.5 billion pairs/s
     - 133 ms
     - 0.6x
     - 0.7x
     - MISSED
     - 1.8e-15
     -
     - 1 of 152
   * - limit/d8
     - Direct sum, n_threads=1; 20,000 x 8, 10,000 queries
     - 293 ms
     - 1.1 billion pairs/s
     - 182 ms
     - 0.621x
     - 0.7x
     - MISSED
     - 7.1e-15
     -
     - 3 of 158
   * - limit/d32
     - Direct sum, n_threads=1; 20,000 x 32, 10,000 queries
     - 571 ms
     - 0.6 billion pairs/s
     - 333 ms
     - 0.584x
     - 0.7x
     - MISSED
     - 2.8e-14
     -
     - 11 of 181
   * - limit/threads
     - Direct sum, n_threads=2; 20,000 x 8, 10,000 queries
     - 152 ms
     - ours, one thread
     - 293 ms
     - 1.93x
     - 1.8x
     - met
     - 7.1e-15
     - 7.1e-15
     - 3 of 158

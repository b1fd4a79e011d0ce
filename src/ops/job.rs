//! Why a job waits, or ran slowly.

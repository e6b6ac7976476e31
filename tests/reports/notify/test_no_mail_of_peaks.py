from gpueff.model.peaks import Peaks
from gpueff.model.run import Run


def test_peaks_that_look_idle_bring_no_mail_and_no_cancellation(site):
    site.store(Run(site.run(hours=100, peaks=Peaks(0, 500, 500, polls=12000)).job))
    site.add(user="bob")
    assert site.send_to() == ["bob@example.org"]
    assert not site.cancellations()

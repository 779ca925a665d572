"""`lltk demo`."""

from lltk.cli import common
from lltk.cli.terminal import tracked
from lltk.engine import Engine
from lltk.reports.terminal import print_paragraph, print_report
from lltk.workflows.resuming import check_outputs


def demo(report: common.ReportOption = None) -> None:
    """Show both jobs on real data: predict exam scores, and certify digit classifiers."""
    from lltk import reports
    from lltk.datasets.exam import exam_table
    from lltk.tables import read_tasks

    check_outputs([], report)
    schools = read_tasks(exam_table(), task="school", target="score")
    screen = common.console()
    screen.rule("Predict", align="left")
    print_paragraph(
        screen,
        f"Exam scores of {schools.rows:,} pupils in {len(schools)} London schools (Goldstein, "
        "Rasbash and others, 1993). Each school is a task, and each score is predicted before it "
        "is seen.",
    )
    screen.print()
    predicted = Engine().run(tracked(schools))
    print_report(predicted, screen)
    if report:
        reports.write_html(predicted, report, title="Exam scores by school")
    screen.print()
    _certify_digits()
    screen.print("\nNow try your own table:\n  lltk run TABLE --task COL --target COL")


def _certify_digits() -> None:
    from lltk.datasets.digits import digit_tasks
    from lltk.reports.certificates import print_certificates

    tasks, screen = digit_tasks(), common.console()
    screen.rule("Certify", align="left")
    print_paragraph(
        screen,
        f"{len(tasks)} yes-or-no questions about scikit-learn's handwritten digits (Alpaydin and "
        "Kaynak, 1998). Each needs a classifier that errs on at most 10% of the images, from as "
        "few labels as possible.",
    )
    screen.print()
    meta = f"vote-sequential:epsilon=0.1,delta=0.05,horizon={len(tasks)}"
    print_certificates(Engine(meta).run(tracked(tasks, "Certifying")), screen, limit=0)
    alone = Engine(f"{meta},transfer=false").run(tasks)
    certified = sum(task.certified for task in alone.tasks)
    screen.print(f"\nEach task alone: {certified} certified, for {alone.labels:,} labels.")
